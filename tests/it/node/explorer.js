// Arguments: the worker's address, then a command that adds one row.
import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { chromium } from "playwright-core";

const [address, program, ...parameters] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: execSync("command -v chromium").toString().trim(),
  args: ["--disable-quic", "--disable-background-networking", "--disable-component-update"],
});
try {
  const page = await browser.newPage();
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("request", (request) => request.url().startsWith(`http://${address}/`) || problems.push(request.url()));
  const shows = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();
  const dropdown = (field) =>
    page.locator("details", { has: page.getByLabel(`Find a value of ${field}`, { exact: true }) });
  const open = (field) => dropdown(field).locator("summary").press("Enter");

  await page.goto(`http://${address}/`);
  await page.getByLabel("Token").fill("sixteen-characters");
  await page.keyboard.press("Enter");
  await shows("#total", /^300 rows/);
  await shows("#state", /live, \d+ ms behind/);
  await shows("td", "<img src=x");

  // By keyboard alone, and the focus survives the redraw.
  await open("odd");
  await open("省份");
  await shows(".values label", "安徽100");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Space");
  await shows("#total", /^100 rows/);
  await shows(".values label", "true50");
  assert.equal(await page.evaluate(() => document.activeElement.name), "安徽");

  await open("n");
  await shows(".values", /^0/);
  await page.getByLabel("Find a value of n", { exact: true }).fill("29");
  await dropdown("n").locator(".values", { hasText: /^1291/ }).waitFor();
  await page.getByLabel("n from", { exact: true }).fill("150");
  await shows("#total", /^50 rows/);
  await page.getByRole("button", { name: "n", exact: true }).press("Enter");
  await shows("th[aria-sort=ascending]", "n");
  await page.getByRole("button", { name: "Next" }).press("Enter");
  await shows("tbody tr:first-child td:first-child", /^211$/);

  await page.reload();
  await shows("tbody tr:first-child td:first-child", /^211$/);
  const request = await page.locator("#request").textContent();
  const reply = JSON.parse(
    execSync(`${request} --silent --noproxy '*'`, { env: { ...process.env, TOKEN: "sixteen-characters" } }),
  );
  assert.equal(reply.rows[0].id, "211");

  await page.getByRole("button", { name: "Clear" }).click();
  await shows("#total", /^300 rows/);
  execFileSync(program, parameters);
  await shows("td", "西藏");

  assert.equal(await page.locator("img").count(), 0);
  assert.deepEqual([await page.title(), problems], ["facetsync", []]);
} finally {
  await browser.close();
}

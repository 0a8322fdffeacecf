use super::terminal::{Progress, print};
use super::{Part, Verdict};
use crate::admin::verify::{MAX_ROWS, verify};
use crate::redis::access::Access;
use crate::{Config, Result};

const MAX_LINES: usize = 100;

pub async fn run(config: &Config, part: Part) -> Result<Verdict> {
    let (access, mut verdict) = (Access::connect(config).await?, Verdict::Fine);
    for index in config.positions_of(part.index.as_deref())? {
        let (name, bar) = (&config.indexes[index].name, Progress::new("verifying"));
        let found =
            verify(&access, name, part.tenant.as_deref(), move |rows, expected| bar.show(rows, expected)).await?;
        let problems: Vec<_> = found.table_problems().take(MAX_LINES).collect();
        if found.count() > 0 || !problems.is_empty() {
            verdict = Verdict::FoundSomething;
        }
        let summary = match found.count() {
            0 if !problems.is_empty() => "all else is equal; these have to be mended in MySQL".into(),
            0 => "Redis equals MySQL".into(),
            count @ ..MAX_ROWS => format!("{count} row(s) differ; `facetsync reindex` repairs them"),
            _ => format!("{MAX_ROWS} rows or more differ; `facetsync reindex` repairs them"),
        };
        let lines = problems.into_iter().chain(found.lines().take(MAX_LINES)).chain([summary]);
        print(lines.map(|line| format!("{name}: {line}")))?;
    }
    Ok(verdict)
}

-- Reads the rows that have changed since a version, as they are now.
-- KEYS: stamp, log, rows, all, columns. ARGV: the version, 1 to read order values, 1 to read columns.
-- Returns nil if the log has a gap. Otherwise: the version reached, 1 if that is the latest, the number of rows,
-- and batches, each of ids, documents, order values and columns.
local latest = string.match(redis.call('GET', KEYS[1]) or '', '^%d+ (%d+) 1 ')
local version, batches = ARGV[1], {}
if version ~= latest and redis.call('TYPE', KEYS[2]).ok ~= 'zset' then return false end

-- The writer has two commits under way at most, so a reader that takes four a call gains on it.
local entries, weight, seen = 0, 0, {}
while version ~= latest and (entries < 4 or weight < 2000000) do
  local entry = redis.call('ZRANGEBYSCORE', KEYS[2], '(' .. version, '+inf', 'LIMIT', 0, 1)[1]
  if not entry then return false end
  local before, after, changed = unpack(cjson.decode(entry))
  if before ~= version then return false end

  local ids = {}
  for _, id in ipairs(changed) do
    if not seen[id] then ids[#ids + 1], seen[id] = id, true end
  end
  for first = 1, #ids, 1000 do
    local some = { unpack(ids, first, math.min(first + 999, #ids)) }
    local documents = redis.call('HMGET', KEYS[3], unpack(some))
    local scores = ARGV[2] == '1' and redis.call('ZMSCORE', KEYS[4], unpack(some))
    local columns = ARGV[3] == '1' and redis.call('HMGET', KEYS[5], unpack(some))
    batches[#batches + 1] = { some, documents, scores, columns }
    for i = 1, #some do weight = weight + 256 + #(documents[i] or '') end
  end
  version, entries, weight = after, entries + 1, weight + 1024
end
return { version, version == latest, redis.call('HLEN', KEYS[3]), batches }

-- facetsync's page script: one page of one query, in one round trip.
--
-- KEYS[1]  <prefix>:{<index>:<escaped tenant>}:stamp
-- ARGV     the query as JSON, page or "offset:<rows to pass over>", page size, "1" to leave the documents out
--
-- Returns one of
--   { "hit", state, total, ids, documents }
--   { "miss" }            the worker has been asked; call again in a few milliseconds
--   { code, message }     code is "invalid_query", "page_too_deep" or "index_incomplete"
-- Any further elements are the worker's own. So is ARGV[5]: the query that it wants cached, without waiting for it.
local MAX_ROWS = 10000
local MAX_BYTES = 128 * 1024 * 1024
local ROWS_PER_READ = 50

local base = string.sub(KEYS[1], 1, -6)
local page, size = tonumber(ARGV[2]), tonumber(ARGV[3])
local offset = tonumber(string.match(ARGV[2], '^offset:(%d+)$'))
local alive, stamp = unpack(redis.call('MGET', base .. 'alive', KEYS[1]))

local function no_page(status, message)
  return { status, message, 0, {}, {}, stamp }
end

local function is_count(number)
  return number and number >= 1 and number % 1 == 0
end

if not ((offset or is_count(page)) and is_count(size) and size <= 1000) then
  return no_page('invalid_query', 'page must be a whole number from 1, offset one from 0, and page_size one from 1 to 1000')
elseif #ARGV[1] > 1048576 then
  return no_page('invalid_query', 'the query is longer than 1048576 bytes')
end

offset = offset or (page - 1) * size
local asked = redis.sha1hex(ARGV[1])

local function read_block()
  local name, header = asked, redis.call('HGET', base .. 'blocks', asked)
  if header and not string.find(header, ' ', 1, true) then
    name, header = header, redis.call('HGET', base .. 'blocks', header)
  end
  if not header then return end
  local state, ttl = string.match(alive, '(%a+) (%d+)')
  local total, length = string.match(header, '(%d+) (%d+)')
  total, length = tonumber(total), tonumber(length)

  local zset = base .. 'page:' .. name
  if offset < total and math.min(offset + size, total) > length then return end
  -- A ZSET that expired or was evicted may have come back half filled.
  if redis.call('ZCARD', zset) ~= length or redis.call('EXPIRE', base .. 'used:' .. name, ttl) == 0 then return end
  redis.call('EXPIRE', zset, ttl)
  if offset >= total then return { 'hit', state, total, {}, {}, stamp } end

  local members, ids, documents = redis.call('ZRANGE', zset, offset, offset + size - 1), {}, {}
  for i = 1, #members do
    local high, low = string.byte(members[i], -2, -1)
    ids[i] = string.sub(members[i], -2 - high * 256 - low, -3)
  end
  if ARGV[4] ~= '1' then
    local bytes = 0
    for first = 1, #ids, ROWS_PER_READ do
      local some = redis.call('HMGET', base .. 'rows', unpack(ids, first, math.min(first + ROWS_PER_READ - 1, #ids)))
      for i = 1, #some do
        if not some[i] then return end
        documents[first + i - 1], bytes = some[i], bytes + #some[i]
      end
      if bytes > MAX_BYTES then return no_page('invalid_query', 'the page takes over 128 MiB; ask for fewer rows') end
    end
  end
  if not ARGV[5] then return { 'hit', state, total, ids, documents, stamp } end
  -- A member is not text, which many clients could not decode.
  local has_columns = #documents > 0 and redis.call('EXISTS', base .. 'columns') == 1
  local columns = has_columns and redis.call('HMGET', base .. 'columns', unpack(ids))
  return { 'hit', state, total, ids, documents, stamp, members[#members], columns }
end

local hit = alive and stamp and read_block()
if hit then return hit end
if offset + size > MAX_ROWS then
  return no_page('page_too_deep', 'cached pages end at row 10000; ask the HTTP API for deeper ones')
end

local status, detail = string.match(redis.call('GET', base .. 'reply:' .. asked) or '', '(%S+) (.*)')
if status == 'no_rows' then
  if not stamp then return { 'hit', detail, 0, {}, {} } end
elseif status then
  return no_page(status, detail)
end

local prefix, tag = string.match(base, '^(.-):{(.*}):$')
local request = offset .. ':' .. size .. ':' .. tag
if not ARGV[5] then
  redis.call('PUBLISH', prefix .. ':requests', request .. ARGV[1])
elseif ARGV[5] ~= '' then
  redis.pcall('PUBLISH', prefix .. ':requests', 'later:' .. request .. ARGV[5])
end
return no_page('miss', '')

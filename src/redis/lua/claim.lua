-- Puts a new leader's epoch into a stamp, which fences all earlier leaders out.
-- KEYS: the stamp, and for a tenant its blocks. ARGV: the epoch, and `complete` for a stamp that is missing.
-- Returns the stamp as it was.
local old = redis.pcall('GET', KEYS[1])
if type(old) ~= 'string' then old = '' end
local epoch, rest, pending = string.match(old, '^(%d+) (%d+ [01]) %d+(.*)')
if epoch and tonumber(epoch) > tonumber(ARGV[1]) then return old end
redis.call('SET', KEYS[1], ARGV[1] .. ' ' .. (rest or '0 ' .. ARGV[2]) .. ' 0' .. (pending or ''))

-- Nobody maintains the last leader's cached pages any more.
if KEYS[2] then
  local base = string.sub(KEYS[2], 1, -7)
  for _, name in ipairs(redis.pcall('HKEYS', KEYS[2])) do
    redis.call('UNLINK', base .. 'page:' .. name, base .. 'used:' .. name)
  end
  redis.call('UNLINK', KEYS[2])
end
return old

-- Puts a new leader's epoch into a stamp, which fences all earlier leaders out.
-- KEYS: the stamp, then keys to check. ARGV: epoch, `complete` for a stamp that is missing, each further key's type.
-- Returns the stamp as it was, and how many keys of a wrong type it deleted.
local old = redis.pcall('GET', KEYS[1])
if type(old) ~= 'string' then old = '' end
local epoch, rest = string.match(old, '^(%d+) (%d+ [01]) %d+$')
if epoch and tonumber(epoch) > tonumber(ARGV[1]) then return { old, 0 } end
redis.call('SET', KEYS[1], ARGV[1] .. ' ' .. (rest or '0 ' .. ARGV[2]) .. ' 0')

local deleted = 0
for i = 2, #KEYS do
  local found = redis.call('TYPE', KEYS[i]).ok
  if found ~= 'none' and found ~= ARGV[i + 1] then
    deleted = deleted + redis.call('UNLINK', KEYS[i])
  elseif found == 'hash' and string.sub(KEYS[i], -7) == ':blocks' then
    -- Nobody maintains the last leader's cached pages any more.
    local base = string.sub(KEYS[i], 1, -7)
    for _, name in ipairs(redis.call('HKEYS', KEYS[i])) do
      redis.call('UNLINK', base .. 'page:' .. name, base .. 'used:' .. name)
    end
    redis.call('UNLINK', KEYS[i])
  end
end
return { old, deleted }

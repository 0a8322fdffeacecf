-- Unlists values that have no rows left, then the field if it has no values left.
-- KEYS: option set, field list. ARGV: field, prefix of its search sets, values.
local sets, gone = {}, {}
for i = 3, #ARGV do sets[i - 2] = ARGV[2] .. ARGV[i] end
local left = redis.call('EXISTS', unpack(sets))
if left == #sets then return end
for i = 1, #sets do
  if left > 0 and redis.call('EXISTS', sets[i]) == 1 then
    left = left - 1
  else
    gone[#gone + 1] = ARGV[i + 2]
  end
end
redis.call('SREM', KEYS[1], unpack(gone))
if redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end

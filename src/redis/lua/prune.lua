-- Leaves a value listed exactly if its search set exists, and the field if it has values.
-- KEYS: option set, field list, search sets. ARGV: field, length of the sets' prefix, 1 if the values were unlisted.
local unlisted, sets = ARGV[3] == '1', #KEYS - 2
local left = redis.call('EXISTS', unpack(KEYS, 3))
local wrong, values = unlisted and left or sets - left, {}
for i = 3, #KEYS do
  if #values == wrong then break end
  if wrong == sets or (redis.call('EXISTS', KEYS[i]) == 1) == unlisted then
    values[#values + 1] = string.sub(KEYS[i], ARGV[2] + 1)
  end
end
if wrong > 0 then redis.call(unlisted and 'SADD' or 'SREM', KEYS[1], unpack(values)) end
if left == 0 and redis.call('EXISTS', KEYS[1]) == 0 then redis.call('SREM', KEYS[2], ARGV[1]) end

-- Makes the EXEC that follows fail unless the watched stamp is the expected one.
local stamp = redis.pcall('GET', KEYS[1])
if stamp == ARGV[1] then return end
if type(stamp) == 'string' then
  redis.call('SET', KEYS[1], stamp)
else
  redis.call('SET', KEYS[1], '')
  redis.call('DEL', KEYS[1])
end

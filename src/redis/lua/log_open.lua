-- Opens the change log, or keeps it open. KEYS: log, stamp, rows. ARGV: its lifetime in seconds.
-- Returns the stamp and the number of rows. A Redis that refuses these writes takes no commit either, so it is no error.
if redis.call('TYPE', KEYS[1]).ok ~= 'zset' then
  redis.pcall('UNLINK', KEYS[1])
  redis.pcall('ZADD', KEYS[1], -1, 'open')
end
redis.pcall('EXPIRE', KEYS[1], ARGV[1])
return { redis.call('GET', KEYS[2]), redis.call('HLEN', KEYS[3]) }

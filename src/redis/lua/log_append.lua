-- Adds an entry to the change log, if a reader has opened one. KEYS: log, rows. ARGV: version, entry, most entries.
if redis.call('TYPE', KEYS[1]).ok ~= 'zset' then return end
local rows = redis.call('HLEN', KEYS[2])
if rows == 0 then return redis.call('UNLINK', KEYS[1]) end
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1 - math.min(ARGV[3], 64 + math.floor(rows / 8)))

-- Deletes KEYS[1] unless it has the type ARGV[1].
if redis.call('TYPE', KEYS[1]).ok ~= ARGV[1] then redis.call('UNLINK', KEYS[1]) end

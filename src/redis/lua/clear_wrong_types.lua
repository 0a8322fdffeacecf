-- Deletes each key unless it has the type at the same place in ARGV.
for i, key in ipairs(KEYS) do
  if redis.call('TYPE', key).ok ~= ARGV[i] then redis.call('UNLINK', key) end
end

<?php

declare(strict_types=1);

namespace Facetsync;

/**
 * Reads a facetsync index from Redis alone. Keep page.lua one folder up.
 *
 * Commands are sent raw, so a key prefix or a serializer on the connection, as Laravel sets them, has no effect.
 *
 * @phpstan-type Row array{id: string, details?: mixed}
 */
final class Facetsync
{
    private readonly string $script;

    public function __construct(
        private readonly \Redis|\RedisCluster $redis,
        private readonly string $index = 'details',
        private readonly string $prefix = 'fs',
        private readonly float $timeoutSeconds = 5.0,
    ) {
        $this->script = file_get_contents(__DIR__ . '/../page.lua') ?: throw new \LogicException('page.lua is missing');
    }

    /**
     * One page: a single round trip once it is cached.
     *
     * @param array<string, mixed> $query
     * @return array{total: int, page: int, page_size: int, state: string, rows: list<Row>}
     */
    public function page(string|int $tenant, array $query = []): array
    {
        [$page, $size] = [self::number($query['page'] ?? '', 1), self::number($query['page_size'] ?? '', 20)];
        $offset = self::number($query['offset'] ?? '', 0);
        if ($offset !== '0' && $page !== '1') {
            throw new FacetsyncException('invalid_query', 'send `page` or `offset`, not both');
        }
        $start = $offset === '0' ? $page : "offset:$offset";
        $idsOnly = filter_var($query['ids_only'] ?? false, FILTER_VALIDATE_BOOL);
        $fields = ($query['fields'] ?? '') === '' ? null : array_map(self::trim(...), (array) $query['fields']);
        unset($query['page'], $query['offset'], $query['page_size'], $query['ids_only'], $query['fields']);
        // Otherwise a filter on a header named 0 would be encoded as a list.
        $query = is_array($query['filter'] ?? null) ? ['filter' => (object) $query['filter']] + $query : $query;
        $json = json_encode($query, JSON_UNESCAPED_UNICODE | JSON_INVALID_UTF8_SUBSTITUTE | JSON_THROW_ON_ERROR);

        $deadline = microtime(true) + $this->timeoutSeconds;
        for ($pause = 1000;; $pause = min(2 * $pause, 50_000)) {
            $reply = $this->runScript($tenant, $json, $start, $size, $idsOnly ? '1' : '0');
            [$status, $detail, $total, $ids, $documents] = $reply;
            if ($status === 'hit') {
                $rows = [];
                foreach ($ids as $i => $id) {
                    $details = json_decode($documents[$i] ?? 'null', true, flags: JSON_BIGINT_AS_STRING);
                    $details = $fields !== null && is_array($details) ? self::select($details, $fields) : $details;
                    $rows[] = $idsOnly ? ['id' => $id] : ['id' => $id, 'details' => $details];
                }
                $window = ['page' => (int) $page + intdiv((int) $offset, (int) $size), 'page_size' => (int) $size];
                return ['total' => $total, ...$window, 'state' => $detail, 'rows' => $rows];
            }
            if ($status !== 'miss') {
                throw new FacetsyncException($status, $detail);
            }
            if (microtime(true) >= $deadline) {
                $this->requireComplete($tenant);
                throw new FacetsyncException('no_worker', 'no worker built the page in time; see `facetsync status`');
            }
            usleep($pause);
        }
    }

    /** @return list<string> the fields that have values, in no order */
    public function fields(string|int $tenant): array
    {
        return $this->members($tenant, 'fields');
    }

    /** @return list<string> a field's values, in no order */
    public function options(string|int $tenant, string $field): array
    {
        return $this->members($tenant, 'option:' . self::escape($field));
    }

    /** The set of the ids that have a value. */
    public function searchKey(string|int $tenant, string $field, string $value): string
    {
        return $this->key($tenant, 'search:' . self::escape($field) . ":$value");
    }

    public function key(string|int $tenant, string $leaf): string
    {
        return sprintf('%s:{%s:%s}:%s', $this->prefix, $this->index, self::escape((string) $tenant), $leaf);
    }

    /** Makes a tenant or a field safe as one part of a key. */
    public static function escape(string $part): string
    {
        return strtr($part, ['%' => '%25', ':' => '%3A', '{' => '%7B', '}' => '%7D']);
    }

    /**
     * The named members of a document. `outer.inner` names a nested one.
     *
     * @param array<mixed> $json
     * @param array<string> $fields
     * @return array<mixed>
     */
    private static function select(array $json, array $fields, string $path = ''): array
    {
        if ($path !== '' && array_is_list($json)) {
            $elements = array_values(array_filter($json, is_array(...)));
            return array_map(fn (array $element): array => self::select($element, $fields, $path), $elements);
        }
        $selected = [];
        foreach ($json as $key => $member) {
            $name = $path . self::trim($key);
            $isWithin = fn (string $field): bool => str_starts_with($field, "$name.");
            if (in_array($name, $fields, true)) {
                $selected[$key] = $member;
            } elseif (is_array($member) && array_filter($fields, $isWithin) !== []) {
                $selected[$key] = self::select($member, $fields, "$name.");
            }
        }
        return $selected;
    }

    /** PHP's own `trim` leaves white space that is not ASCII. */
    private static function trim(string|int $name): string
    {
        return preg_replace('/^\s+|\s+$/u', '', (string) $name) ?? (string) $name;
    }

    /** The script refuses whatever is not a number. */
    private static function number(mixed $value, int $default): string
    {
        return $value === '' ? (string) $default : (is_scalar($value) ? (string) $value : '');
    }

    /** @return array{string, string, int, list<string>, list<string>} */
    private function runScript(string|int $tenant, string ...$arguments): array
    {
        $key = $this->key($tenant, 'stamp');
        try {
            $reply = $this->send($key, 'EVALSHA', sha1($this->script), '1', $key, ...$arguments);
        } catch (FacetsyncException $error) {
            if (!str_starts_with($error->getMessage(), 'NOSCRIPT')) {
                throw $error;
            }
            $reply = $this->send($key, 'EVAL', $this->script, '1', $key, ...$arguments);
        }
        /** @var array{string, string, int, list<string>, list<string>} $reply */
        return $reply;
    }

    /** @return list<string> */
    private function members(string|int $tenant, string $leaf): array
    {
        $this->requireComplete($tenant);
        [$key, $cursor, $chunks] = [$this->key($tenant, $leaf), '0', []];
        do {
            /** @var array{string, list<string>} $reply */
            $reply = $this->send($key, 'SSCAN', $key, $cursor, 'COUNT', '4096');
            [$cursor, $chunks[]] = $reply;
        } while ($cursor !== '0');
        return array_values(array_unique(array_merge(...$chunks)));
    }

    private function requireComplete(string|int $tenant): void
    {
        [$stateKey, $stampKey] = ["$this->prefix:state:$this->index", $this->key($tenant, 'stamp')];
        // The third word of a tenant's stamp is 0 while its first rows are still being written.
        $stamp = $this->send($stampKey, 'GET', $stampKey);
        $isUnfinished = is_string($stamp) && (explode(' ', $stamp)[2] ?? '') === '0';
        if ($isUnfinished || !in_array($this->send($stateKey, 'GET', $stateKey), ['live', 'rebuilding'], true)) {
            throw new FacetsyncException('index_incomplete', 'the index is not complete yet; see `facetsync status`');
        }
    }

    /** `$key` tells a Cluster where to send the command. */
    private function send(string $key, string $command, string ...$arguments): mixed
    {
        $this->redis->clearLastError();
        if ($this->redis instanceof \RedisCluster) {
            // phpredis puts the connection's prefix before the key that it routes by, but not into the command.
            $prefix = $this->redis->getOption(\Redis::OPT_PREFIX);
            $this->redis->setOption(\Redis::OPT_PREFIX, '');
            try {
                $reply = $this->redis->rawCommand($key, $command, ...$arguments);
            } finally {
                $this->redis->setOption(\Redis::OPT_PREFIX, $prefix ?? '');
            }
        } else {
            $reply = $this->redis->rawCommand($command, ...$arguments);
        }
        $error = $reply === false ? $this->redis->getLastError() : null;
        return $error === null ? $reply : throw new FacetsyncException('redis', $error);
    }
}

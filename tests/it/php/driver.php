<?php

declare(strict_types=1);

use Facetsync\Facetsync;
use Facetsync\FacetsyncException;

require __DIR__ . '/../../../clients/php/Facetsync.php';
require __DIR__ . '/../../../clients/php/FacetsyncException.php';

$job = json_decode($argv[1], true);
if ($job['cluster']) {
    $redis = new RedisCluster(null, ["127.0.0.1:{$job['port']}"]);
} else {
    $redis = new Redis();
    $redis->connect('127.0.0.1', $job['port']);
}
$redis->setOption(Redis::OPT_PREFIX, 'laravel_database_');
$client = new Facetsync($redis, 'sheet', timeoutSeconds: $job['seconds']);

$results = [];
foreach ($job['calls'] as $arguments) {
    try {
        $method = array_shift($arguments);
        $results[] = $client->$method(...$arguments);
    } catch (FacetsyncException $error) {
        $results[] = ['error' => $error->reason];
    }
}
echo json_encode($results);

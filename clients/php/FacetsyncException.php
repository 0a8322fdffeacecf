<?php

declare(strict_types=1);

namespace Facetsync;

final class FacetsyncException extends \RuntimeException
{
    /** @param string $reason invalid_query, page_too_deep, index_incomplete, no_worker or redis */
    public function __construct(public readonly string $reason, string $message)
    {
        parent::__construct($message);
    }
}

<?php

// Gets a user's slate, records a click on its first item, and makes a browser token:
//   SHORTLIST_API_KEY=WRITE_KEY php example.php USER [URL]

require __DIR__ . '/Shortlist.php';

$user = $argv[1] ?? '42';
$shortlist = new Shortlist($argv[2] ?? 'http://127.0.0.1:8080', getenv('SHORTLIST_API_KEY') ?: '');

$slate = $shortlist->call('Recommender/Rank', ['query' => ['user' => $user], 'k' => 5]);
$items = $slate['items'] ?? []; // an empty list is left out

if ($items) {
    $shortlist->call('Data/RecordEvents', ['events' => [[
        'user' => $user,
        'item' => $items[0]['id'],
        'type' => 'click',
        'recommendationId' => $slate['provenance']['recommendationId'],
    ]]]);
}

echo json_encode(['items' => $items, 'token' => $shortlist->browserToken($user)], JSON_PRETTY_PRINT), "\n";

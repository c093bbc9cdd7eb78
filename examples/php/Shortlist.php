<?php

/** Calls Shortlist's HTTP API. It needs PHP 8 and its curl extension. */
final class Shortlist
{
    private CurlHandle $curl; // one handle keeps its connection open between calls

    public function __construct(private string $url, private string $key = '')
    {
        $this->curl = curl_init();
    }

    /** $method is a service and an RPC, such as 'Recommender/Rank'. Ids must be strings. */
    public function call(string $method, array $request, int $timeoutMs = 10000): array
    {
        curl_setopt_array($this->curl, [
            CURLOPT_URL => "$this->url/shortlist.v1.$method",
            CURLOPT_POSTFIELDS => json_encode((object) $request, JSON_THROW_ON_ERROR),
            CURLOPT_HTTPHEADER => [
                'content-type: application/json',
                "authorization: Bearer $this->key",
                "connect-timeout-ms: $timeoutMs",
            ],
            CURLOPT_TIMEOUT_MS => $timeoutMs,
            CURLOPT_RETURNTRANSFER => true,
        ]);
        $body = curl_exec($this->curl);
        if ($body === false) {
            throw new RuntimeException(curl_error($this->curl));
        }
        $answer = json_decode($body, true);
        $status = curl_getinfo($this->curl, CURLINFO_RESPONSE_CODE);
        if ($status !== 200) {
            throw new RuntimeException($answer['message'] ?? "HTTP status $status", $status);
        }
        return $answer;
    }

    /** A token that lets a web page act for this user. The key must be a write key. */
    public function browserToken(string $user, int $seconds = 3600): string
    {
        $base64url = fn (string $bytes) => rtrim(strtr(base64_encode($bytes), '+/', '-_'), '=');
        $claims = json_encode(['sub' => $user, 'exp' => time() + $seconds], JSON_THROW_ON_ERROR);
        $signed = $base64url('{"alg":"HS256","typ":"JWT"}') . '.' . $base64url($claims);
        return $signed . '.' . $base64url(hash_hmac('sha256', $signed, $this->key, true));
    }
}

#!/bin/sh
# Prints user 42's slate as JSON:  sh rank.sh [URL]
curl --silent --show-error --fail-with-body --max-time 10 \
    "${1:-http://127.0.0.1:8080}/shortlist.v1.Recommender/Rank" \
    --header "authorization: Bearer $SHORTLIST_API_KEY" \
    --header "content-type: application/json" \
    --data '{"query": {"user": "42"}, "k": 5}'

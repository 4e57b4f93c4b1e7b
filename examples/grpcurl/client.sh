#!/usr/bin/env bash
# Solve a model, follow a learning job, and serve a policy. The server describes itself, so grpcurl
# needs no proto files.
set -euo pipefail

server=${MDPSERVE_SERVER:-localhost:50051}
model=$(cat "$(dirname "$0")/../machine.json")

call() {
  grpcurl -plaintext ${MDPSERVE_TOKEN:+-H "authorization: Bearer $MDPSERVE_TOKEN"} \
    -d "$2" "$server" "mdpserve.v1.MdpService/$1"
}

echo "Solving"
call Solve '{"task": {"model": '"$model"', "criterion": {"discount": 0.9}}}'

echo "Learning"
job=$(call SubmitJob '{"task": {"learn": {
  "model": '"$model"',
  "criterion": {"discount": 0.9},
  "method": "LEARN_METHOD_Q_LEARNING", "steps": 20000000, "seed": 1
}}}' | grep -o 'job-[0-9a-f]*')
call WatchJob '{"job_id": "'"$job"'"}' | grep -E '^    "state"|^      "steps"'

echo "Serving"
call PublishPolicy '{"name": "examples/grpcurl", "solution_id": "'"$job"'"}' > /dev/null
call QueryPolicies '{"queries": [{"name": "examples/grpcurl", "states": ["good", "worn"]}]}'

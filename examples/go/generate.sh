#!/bin/sh
# Write the stubs to mdpservev1/. Needs protoc, protoc-gen-go and protoc-gen-go-grpc.
set -eu
cd "$(dirname "$0")"
module=example.com/mdpclient

# The protos name no Go package, so that the stubs can live in your own module.
options=module=$module
for file in ../../proto/mdpserve/v1/*.proto; do
  options="$options,M${file#../../proto/}=$module/mdpservev1"
done
protoc -I ../../proto --go_out="$options:." --go-grpc_out="$options:." ../../proto/mdpserve/v1/*.proto

"""Between arrays and protobuf messages. Redis stores the same parts that travel over gRPC."""

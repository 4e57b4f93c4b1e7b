module example.com/mdpclient

go 1.22

require (
	google.golang.org/grpc v1.71.0
	google.golang.org/protobuf v1.36.5
)

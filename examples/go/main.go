// Solve a model, follow a learning job, and serve a policy, with the proto files alone.
package main

//go:generate ./generate.sh

import (
	"context"
	"fmt"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	pb "example.com/mdpclient/mdpservev1"
)

func main() {
	server := os.Getenv("MDPSERVE_SERVER")
	if server == "" {
		server = "localhost:50051"
	}
	connection := must(grpc.Dial(server, grpc.WithInsecure())) // or NewClient, from grpc-go 1.63
	defer connection.Close()
	client := pb.NewMdpServiceClient(connection)
	ctx := context.Background()
	if token := os.Getenv("MDPSERVE_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	model := &pb.Model{}
	if err := protojson.Unmarshal(must(os.ReadFile("../machine.json")), model); err != nil {
		log.Fatal(err)
	}
	criterion := &pb.Criterion{Discount: proto.Float64(0.9)}

	solve := &pb.SolveTask{Source: &pb.SolveTask_Model{Model: model}, Criterion: criterion}
	for _, answer := range must(client.Solve(ctx, &pb.SolveRequest{Task: solve})).Solution.Answers {
		fmt.Printf("solved: %s -> %s, worth %.4f\n", answer.State, answer.GetAction(), answer.GetUtility())
	}

	learn := &pb.Task{Kind: &pb.Task_Learn{Learn: &pb.LearnTask{
		Source:    &pb.LearnTask_Model{Model: model},
		Criterion: criterion,
		Method:    pb.LearnMethod_LEARN_METHOD_Q_LEARNING,
		Steps:     proto.Uint64(20_000_000),
		Seed:      proto.Uint64(1),
	}}}
	job := must(client.SubmitJob(ctx, &pb.SubmitJobRequest{Task: learn})).Job
	updates := must(client.WatchJob(ctx, &pb.WatchJobRequest{JobId: job.Id}))
	for ended := false; !ended; ended = job.EndTime != nil {
		job = must(updates.Recv()).Job
		fmt.Printf("learning: %s, %d steps\n", job.State, job.GetProgress().GetSteps())
	}
	if job.Error != nil {
		log.Fatal(job.Error.Message)
	}

	const name = "examples/go"
	must(client.PublishPolicy(ctx, &pb.PublishPolicyRequest{Name: name, SolutionId: job.Id}))
	queries := []*pb.PolicyQuery{{Name: name, States: []string{"good", "worn"}}}
	served := must(client.QueryPolicies(ctx, &pb.QueryPoliciesRequest{Queries: queries}))
	for _, answer := range served.Policies[0].Answers {
		action := answer.GetAction()
		if answer.Kind != pb.AnswerKind_ANSWER_KIND_ACTION {
			action = answer.Kind.String()
		}
		fmt.Printf("served: %s -> %s\n", answer.State, action)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// Command outside uses only Heddle's public packages: it is a subcluster with a backend of its own, and a tenant.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/client"
)

func main() {
	ctx, stop := context.WithCancel(context.Background())
	c, err := client.Connect(client.FromEnv(), "outside")
	check(err)
	defer c.Close()
	var bridging sync.WaitGroup
	defer bridging.Wait()
	defer stop()
	bridging.Go(func() { check(bridge.Run(ctx, c, &parrot{}, bridge.Options{Subcluster: "cage", StateDir: os.Args[1]})) })

	ml := c.Tenant("ml")
	_, err = ml.Submit(ctx, api.AppSubmitted{App: "hello", Resource: api.MustParseResource("memory=1Gi,vcores=1"), Payload: api.Command("say", "hello")})
	check(err)
	ended, err := ml.Follow(ctx, "hello", client.Follower{Output: client.WriteTo(os.Stdout)})
	check(err)
	fmt.Println(ended.Outcome, "with", *ended.ExitCode, "on", ended.Subcluster)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// parrot is a cluster whose containers print their command, and exit with 7.
type parrot struct{ said sync.Map }

func (*parrot) Open(context.Context, bridge.Session) (bridge.Traits, error) {
	return bridge.Traits{}, nil
}

func (*parrot) Nodes(context.Context) ([]bridge.Node, error) {
	return []bridge.Node{{Name: "perch", Capacity: bridge.Resources{MemoryMiB: 1024, MilliCores: 1000}}}, nil
}

func (p *parrot) Start(ctx context.Context, c bridge.Container) (bridge.Status, error) {
	process, err := c.Process()
	if err != nil {
		return bridge.Status{}, err
	}
	p.said.Store(c.Name, strings.Join(process.Command, " ")+"\n")
	return p.Find(ctx, c)
}

func (p *parrot) Find(_ context.Context, c bridge.Container) (bridge.Status, error) {
	if _, ok := p.said.Load(c.Name); !ok {
		return bridge.Status{Name: c.Name}, nil
	}
	return bridge.Status{Name: c.Name, State: bridge.Exited, Node: "perch", ExitCode: 7}, nil
}

func (p *parrot) Logs(_ context.Context, c bridge.Container, offset int64, _ int) ([]byte, error) {
	text, _ := p.said.Load(c.Name)
	return []byte(text.(string)[offset:]), nil
}

func (*parrot) List(context.Context) ([]bridge.Status, error)  { return nil, nil }
func (*parrot) Stop(context.Context, bridge.Container) error   { return nil }
func (*parrot) Remove(context.Context, bridge.Container) error { return nil }

// Command heddle submits work to a federation, and shows and changes its state.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/heddle-io/heddle/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // The first signal asks the command to finish; a second one kills it.
	os.Exit(cli.Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Command bench times Slipway on lab hosts with 1 Gbit/s links, and a peer beside it if one is given.
//
// It reads its settings from the environment:
//
//	PROGRAM     the slipway to time (bin/slipway)
//	PEER        a program with sealos's command line, or nothing
//	PEER_IMAGE  the peer's Kubernetes repository, with the tags v1.34.3 and v1.24.3
//	ROWS        a pattern for the names of the scenarios to run (all)
//	RUNS        how often to run each (3)
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	program, err1 := filepath.Abs(cmp.Or(os.Getenv("PROGRAM"), "bin/slipway"))
	wanted, err2 := regexp.Compile(os.Getenv("ROWS"))
	runs, err3 := strconv.Atoi(cmp.Or(os.Getenv("RUNS"), "3"))
	scratch, err4 := os.MkdirTemp("", "slipway-bench")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	published := os.Getenv("PEER_IMAGE")
	tools := []tool{{name: "slipway", program: program, repository: "slipway/kubernetes", published: published}}
	if peer := os.Getenv("PEER"); peer != "" {
		tools = append(tools, tool{name: "peer", program: peer, repository: published, published: published})
	}
	var results results
	defer results.print(os.Stdout)
	for _, scenario := range scenarios() {
		if !wanted.MatchString(scenario.name) || scenario.needsPublished && published == "" {
			continue
		}
		for i := range runs {
			for _, tool := range tools {
				fmt.Fprintf(os.Stderr, "%s: %s, run %d of %d\n", scenario.name, tool.name, i+1, runs)
				if err := try(ctx, scenario, tool, scratch, &results); err != nil {
					return fmt.Errorf("%s with %s: %w", scenario.name, tool.name, err)
				}
			}
		}
	}
	return nil
}

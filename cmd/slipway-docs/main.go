// Command slipway-docs writes what is derived from the commands' own help.
package main

import (
	"errors"
	"fmt"
	"os"

	"slipway/pkg/cli"
)

func main() {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == "markdown":
		err = os.WriteFile(args[1], markdown(cli.Root()), 0o644)
	case len(args) == 2 && args[0] == "share":
		err = writeShare(cli.Root(), args[1])
	default:
		err = errors.New("usage: slipway-docs markdown FILE | share DIR")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

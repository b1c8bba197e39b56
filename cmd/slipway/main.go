// Command slipway builds cluster images and runs them as Kubernetes clusters.
package main

import (
	"os"

	"slipway/pkg/cli"
	"slipway/pkg/image"
)

func main() {
	image.Reexec()
	os.Exit(cli.Main())
}

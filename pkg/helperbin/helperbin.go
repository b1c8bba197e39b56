// Package helperbin carries slipway-node, built for every architecture that a host may have.
package helperbin

import (
	"embed"
	"fmt"
)

// The folder's .gitignore lets the pattern match before the Makefile has put the helpers there.
//
//go:embed all:bin
var built embed.FS

// Gzipped returns the compressed helper for an architecture, named as Go names it.
func Gzipped(arch string) ([]byte, error) {
	helper, err := built.ReadFile("bin/slipway-node-" + arch + ".gz")
	if err != nil {
		return nil, fmt.Errorf("this slipway was built without its helper for %s hosts: run make build", arch)
	}
	return helper, nil
}

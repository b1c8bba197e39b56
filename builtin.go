// Package slipway holds the sources of Slipway's own cluster images, so that the program needs no checkout.
package slipway

import (
	"embed"
	"io/fs"
)

//go:embed images rootfs applications/kube-router
var builtin embed.FS

// Builtin returns images/, rootfs/ and applications/kube-router/ as they were at compile time.
func Builtin() fs.FS { return builtin }

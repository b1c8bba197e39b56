package speccmd

import (
	"os"
	"strings"
	"unsafe"
)

// secretFlag is a flag whose value is struck out of the process's command line as soon as it is parsed.
type secretFlag struct{ value *string }

func (f secretFlag) String() string { return "" }
func (f secretFlag) Type() string   { return "string" }

// Set relies on os.Args pointing into the memory that the kernel shows as /proc/self/cmdline,
// and on the flag parser handing over the tail of one of them.
func (f secretFlag) Set(text string) error {
	*f.value = strings.Clone(text)
	for _, argument := range os.Args {
		if text != "" && len(text) <= len(argument) && unsafe.StringData(argument[len(argument)-len(text):]) == unsafe.StringData(text) {
			copy(unsafe.Slice(unsafe.StringData(text), len(text)), strings.Repeat("x", len(text)))
		}
	}
	return nil
}

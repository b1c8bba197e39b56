// Package output is how commands report as JSON.
package output

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/spf13/pflag"
)

// JSONFlag is -o, and true if that is json.
type JSONFlag bool

// Add adds the flag to flags.
func (f *JSONFlag) Add(flags *pflag.FlagSet) { flags.VarP(f, "output", "o", "print as json") }

// Type is the placeholder that help shows.
func (f *JSONFlag) Type() string { return "json" }

func (f *JSONFlag) String() string { return "" }

// Set refuses any other format.
func (f *JSONFlag) Set(value string) error {
	if *f = value == "json"; !*f {
		return errors.New("the only format is json")
	}
	return nil
}

// JSON writes a result, indented.
func JSON[T any](out io.Writer, result T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}

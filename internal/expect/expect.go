// Package expect holds the checks of errors that tests share.
package expect

import (
	"strings"
	"testing"
)

// Value returns the result of a call that must not fail.
func Value[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// OK ends the test if err is not nil.
func OK(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Error ends the test unless err is an error that says text.
func Error(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

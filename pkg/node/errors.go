package node

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"slipway/pkg/tree"
)

// UnreachableError means that the host could not be dialled, or stayed away after its connection was lost.
type UnreachableError struct{ Err error }

func (e *UnreachableError) Error() string { return "unreachable: " + e.Err.Error() }
func (e *UnreachableError) Unwrap() error { return e.Err }

// ExitError is a command or job that did not exit with status 0.
type ExitError struct {
	Argv []string `json:"argv"`
	// Code is 128 plus the signal for a killed command, and 127 for one that could not start.
	Code int `json:"code"`
	// Output is the end of what the command printed.
	Output string `json:"output"`
}

func (e *ExitError) Error() string {
	message := fmt.Sprintf("`%s` exited with status %d", strings.Join(e.Argv, " "), e.Code)
	if output := strings.TrimSpace(e.Output); output != "" {
		message += ":\n" + output
	}
	return message
}

// Holder is who holds a host's lock.
type Holder struct {
	// Name is for people, such as "ana@laptop: slipway apply".
	Name  string    `json:"name"`
	Since time.Time `json:"since"`
}

// LockedError means that another operation holds the host's lock.
type LockedError struct{ Holder }

func (e *LockedError) Error() string {
	return fmt.Sprintf("locked by %s since %s: wait for it to end, or stop it", e.Name, e.Since.Format(time.RFC3339))
}

// CorruptError means that the content that arrived for a blob does not have its digest.
type CorruptError struct{ Digest tree.Digest }

func (e *CorruptError) Error() string {
	return fmt.Sprintf("the content that arrived for sha256:%s has another digest", e.Digest)
}

// Error is a failure reported by the host. It wraps fs.ErrNotExist or one of the errors above, if that was the cause.
type Error struct {
	Message  string        `json:"message"`
	NotExist bool          `json:"notExist,omitempty"`
	Exit     *ExitError    `json:"exit,omitempty"`
	Locked   *LockedError  `json:"locked,omitempty"`
	Corrupt  *CorruptError `json:"corrupt,omitempty"`
}

// NewError is err as it crosses the wire.
func NewError(err error) *Error {
	e := &Error{Message: err.Error(), NotExist: errors.Is(err, fs.ErrNotExist)}
	errors.As(err, &e.Exit)
	errors.As(err, &e.Locked)
	errors.As(err, &e.Corrupt)
	return e
}

func (e *Error) Error() string { return e.Message }

func (e *Error) Unwrap() error {
	switch {
	case e.Exit != nil:
		return e.Exit
	case e.Locked != nil:
		return e.Locked
	case e.Corrupt != nil:
		return e.Corrupt
	case e.NotExist:
		return fs.ErrNotExist
	}
	return nil
}

package ssh

import (
	"errors"
	"fmt"
)

// Fault says at which stage reaching a host failed.
type Fault string

// Only Unreachable may pass by itself; the others need the operator.
const (
	Unreachable  Fault = "cannot reach the host"
	BadSettings  Fault = "bad SSH settings"
	BadHostKey   Fault = "host key refused"
	LoginRefused Fault = "login refused"
	SudoRefused  Fault = "cannot become root"
	HelperFailed Fault = "cannot run the helper"
)

// Error is a failure to start the helper on a host.
type Error struct {
	Host  string
	Fault Fault
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %s: %v", e.Host, e.Fault, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Temporary reports whether trying again may help.
func (e *Error) Temporary() bool { return e.Fault == Unreachable }

// Passing reports whether err is a fault of this package that trying again may mend.
func Passing(err error) bool {
	var failure *Error
	return errors.As(err, &failure) && failure.Temporary()
}

// fail makes an Error whose host is filled in by onHost.
func fail(fault Fault, format string, args ...any) error {
	return &Error{Fault: fault, Err: fmt.Errorf(format, args...)}
}

// classify returns err as an Error. One that no stage has claimed is the network's.
func classify(err error) Error {
	var failure *Error
	if errors.As(err, &failure) {
		return *failure
	}
	return Error{Fault: Unreachable, Err: err}
}

func onHost(host string, err error) error {
	failure := classify(err)
	failure.Host = host
	return &failure
}

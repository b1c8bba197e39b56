// Package await waits for a condition that can only be found by asking.
package await

import (
	"context"
	"errors"
	"fmt"
	"time"
)

type final struct{ error }

func (f final) Unwrap() error { return f.error }

// Final marks an error that trying again cannot mend.
func Final(err error) error {
	if err == nil {
		return nil
	}
	return final{err}
}

// Success repeats try until it returns nil or a Final error, or limit has passed; the error is then
// the last reason that try gave. It asks often at first, and less often the longer it has waited.
func Success(ctx context.Context, limit time.Duration, try func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var reason error
	for start := time.Now(); ; {
		err := try(limited)
		if err == nil || errors.As(err, new(final)) {
			return err
		}
		if reason == nil || limited.Err() == nil {
			reason = err
		}
		select {
		case <-time.After(min(50*time.Millisecond+time.Since(start)/50, time.Second)):
		case <-limited.Done():
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return fmt.Errorf("after %s: %w", limit, reason)
		}
	}
}

package await

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestSuccess(t *testing.T) {
	passing, lasting := errors.New("passing"), errors.New("lasting")
	for name, c := range map[string]struct {
		answers []error
		want    error
	}{
		"passing faults are retried":     {[]error{passing, passing, nil}, nil},
		"a final one is not":             {[]error{passing, Final(lasting), nil}, lasting},
		"the limit keeps the last cause": {[]error{lasting, passing}, passing},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				asked := 0
				err := Success(t.Context(), time.Minute, func(context.Context) error {
					asked++
					return c.answers[min(asked, len(c.answers))-1]
				})
				if !errors.Is(err, c.want) {
					t.Errorf("got %v, want %v", err, c.want)
				}
			})
		})
	}
}

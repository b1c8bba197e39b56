package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func atTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// interruptibly lets Ctrl-C end a read from the terminal, and leaves the terminal as it was.
func interruptibly(ctx context.Context, read func() (string, error)) (string, error) {
	before, err := term.GetState(int(os.Stdin.Fd()))
	if err != nil {
		return "", err
	}
	var answer string
	answered := make(chan error, 1)
	go func() {
		var err error
		answer, err = read()
		answered <- err
	}()
	select {
	case err := <-answered:
		return answer, err
	case <-ctx.Done():
		return "", errors.Join(ctx.Err(), term.Restore(int(os.Stdin.Fd()), before))
	}
}

// secretPrompt asks without echo. It is nil where nobody could answer.
func secretPrompt(cmd *cobra.Command) func(question string) (string, error) {
	if !atTerminal() {
		return nil
	}
	return func(question string) (string, error) {
		cmd.PrintErr(question)
		defer cmd.PrintErrln()
		return interruptibly(cmd.Context(), func() (string, error) {
			secret, err := term.ReadPassword(int(os.Stdin.Fd()))
			return string(secret), err
		})
	}
}

// confirm has the operator type the cluster's name.
func confirm(cmd *cobra.Command, name string) error {
	if !atTerminal() {
		return errors.New("nothing was changed: with no terminal to ask at, this needs --force")
	}
	cmd.PrintErrf("To go on, type the cluster's name (%s): ", name)
	answer, err := interruptibly(cmd.Context(), func() (string, error) { return bufio.NewReader(os.Stdin).ReadString('\n') })
	if err != nil || strings.TrimSpace(answer) != name {
		return fmt.Errorf("nothing was changed: the answer was not %q", name)
	}
	return nil
}

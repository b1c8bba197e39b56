// Package guest turns an image's ENTRYPOINT and CMD into the shell lines that install it.
package guest

import (
	"fmt"
	"slices"
	"strings"

	"slipway/pkg/contract"
)

// maxLine is the longest argument that Linux passes to a program.
const maxLine = 128<<10 - 1

// Elements returns the image's commands as they were written: ENTRYPOINT, then
// CMD or, if it is not empty, override. They hold no variable's value, so these
// are the ones to show and to log.
func Elements(image *contract.Image, override []string) []string {
	cmd := image.Cmd
	if len(override) > 0 {
		cmd = override
	}
	// The shell form of CMD is stored as /bin/sh, -c and the line.
	return slices.DeleteFunc(slices.Concat(image.Entrypoint, cmd), func(element string) bool {
		return element == "/bin/sh" || element == "-c" || strings.TrimSpace(element) == ""
	})
}

// Commands returns one line for each of Elements, to be run by bash -c with env
// exported. Each $(NAME) of a name in env is replaced so that its value stays
// text, and $$ stands for one $.
func Commands(image *contract.Image, override []string, env map[string]string) ([]string, error) {
	lines := Elements(image, override)
	for i, element := range lines {
		line, err := expand(element, env)
		if err != nil {
			return nil, fmt.Errorf("%s: command %d (%.60q): %w", image.Ref, i+1, element, err)
		}
		lines[i] = line
	}
	return lines, nil
}

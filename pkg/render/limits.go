package render

import "fmt"

const (
	// maxFileSize bounds a template, its output, and a file that a Config document edits.
	maxFileSize = 16 << 20
	// maxDepth bounds the nesting of actions, of templates that call each other, and of YAML.
	maxDepth = 100
	// maxListLength bounds a list that a function makes.
	maxListLength = 100_000
	// maxSteps bounds the loop rounds and template calls of one rendering.
	maxSteps = 200_000
)

func errTooLarge() error { return fmt.Errorf("the result is larger than %d MiB", maxFileSize>>20) }

// limitedBuffer refuses to grow past maxFileSize.
type limitedBuffer struct{ data []byte }

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxFileSize {
		return 0, errTooLarge()
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

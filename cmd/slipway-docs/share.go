package main

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

// writeShare puts man pages and shell completions into dir, where /usr/share has them.
func writeShare(root *cobra.Command, dir string) error {
	root.DisableAutoGenTag = true
	root.InitDefaultCompletionCmd()
	var err error
	in := func(folder string) string {
		folder = filepath.Join(dir, folder)
		err = errors.Join(err, os.MkdirAll(folder, 0o755))
		return folder
	}
	man, bash, zsh, fish := in("man/man1"), in("bash-completion/completions"), in("zsh/site-functions"), in("fish/vendor_completions.d")
	if err != nil {
		return err
	}
	return errors.Join(
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "Slipway", Manual: "Slipway manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(bash, "slipway"), true),
		root.GenZshCompletionFile(filepath.Join(zsh, "_slipway")),
		root.GenFishCompletionFile(filepath.Join(fish, "slipway.fish"), true),
	)
}

package main

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

const width = 80

const preface = `# Commands

<!-- Written by make docs, from the commands' own help. -->

Results go to standard output, and progress to standard error. The exit status is 0 when done, 1 after a failure, and 2
when ` + "`plan` or `status`" + ` finds a difference. ` + "`slipway completion SHELL`" + ` prints completions for bash, zsh or fish.
`

// descendants lists the commands below cmd that help shows, each before its own.
func descendants(cmd *cobra.Command) []*cobra.Command {
	var all []*cobra.Command
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			all = append(append(all, child), descendants(child)...)
		}
	}
	return all
}

// markdown returns docs/commands.md.
func markdown(root *cobra.Command) []byte {
	page := bytes.NewBufferString(preface)
	for _, group := range append(root.Groups(), &cobra.Group{Title: "Others"}) {
		fmt.Fprintf(page, "\n| %s | |\n|---|---|\n", strings.TrimSuffix(group.Title, ":"))
		for _, cmd := range root.Commands() {
			if cmd.GroupID == group.ID && cmd.IsAvailableCommand() {
				fmt.Fprintf(page, "| [`%[1]s`](#slipway-%[1]s) | %s |\n", cmd.Name(), cmd.Short)
			}
		}
	}
	fmt.Fprintf(page, "\nEvery command takes:\n\n```text\n%s```\n", root.PersistentFlags().FlagUsagesWrapped(width))
	for _, cmd := range descendants(root) {
		heading := strings.Repeat("#", len(strings.Fields(cmd.CommandPath())))
		fmt.Fprintf(page, "\n%s %s\n\n```text\n%s\n\n%s\n", heading, cmd.CommandPath(), cmp.Or(cmd.Long, cmd.Short), cmd.UseLine())
		if len(cmd.Aliases) > 0 {
			fmt.Fprintf(page, "Also: %s\n", strings.Join(cmd.Aliases, ", "))
		}
		if cmd.HasAvailableLocalFlags() {
			fmt.Fprintf(page, "\n%s", cmd.LocalFlags().FlagUsagesWrapped(width))
		}
		fmt.Fprintf(page, "```\n\n```sh%s\n```\n", strings.ReplaceAll("\n"+cmd.Example, "\n  ", "\n"))
	}
	return page.Bytes()
}

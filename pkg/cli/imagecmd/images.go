package imagecmd

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"go.podman.io/common/pkg/report"
	"go.podman.io/image/v5/docker/reference"

	"slipway/internal/output"
	"slipway/pkg/image"
)

// imageRow has the fields that buildah offers to --format.
type imageRow struct {
	Name, Tag, ID, Digest, CreatedAt, Size, History string
	CreatedAtRaw                                    time.Time
}

type imagesFlags struct {
	all, digests, history, noHeading, noTrunc, quiet bool
	json                                             output.JSONFlag
	filters                                          []string
	format                                           string
}

func imagesCommand() *cobra.Command {
	var f imagesFlags
	cmd := &cobra.Command{
		Use:     "images [NAME]",
		Short:   "List the images in the store",
		Example: "  slipway images\n  slipway images --format '{{.Name}}:{{.Tag}}'",
		Args:    cobra.MaximumNArgs(1),
		RunE:    WithStore(f.run),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&f.all, "all", "a", false, "include the intermediate images of builds")
	flags.BoolVar(&f.digests, "digests", false, "show digests")
	flags.StringArrayVarP(&f.filters, "filter", "f", nil, "show only what passes a `filter`, such as label=K=V")
	flags.StringVar(&f.format, "format", "", "print each image with a Go `template`")
	flags.BoolVar(&f.history, "history", false, "show the names that each image has had")
	flags.BoolVar((*bool)(&f.json), "json", false, "the same as -o json")
	flags.BoolVarP(&f.noHeading, "noheading", "n", false, "leave out the headings")
	flags.BoolVar(&f.noTrunc, "no-trunc", false, "show whole IDs")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print only IDs")
	f.json.Add(flags)
	cmd.MarkFlagsMutuallyExclusive("quiet", "format", "json", "output")
	return cmd
}

func (f *imagesFlags) run(cmd *cobra.Command, args []string, store *image.Store) error {
	filters := slices.Clone(f.filters)
	if !f.all {
		filters = append(filters, "intermediate=false")
	}
	for _, name := range args {
		filters = append(filters, "reference="+name)
	}
	images, err := store.List(cmd.Context(), filters...)
	if err != nil {
		return err
	}
	if len(images) == 0 && len(args) > 0 {
		return fmt.Errorf("%s: %w", args[0], image.ErrNotFound)
	}
	if bool(f.json) || f.format == "json" {
		return output.JSON(cmd.OutOrStdout(), images)
	}
	var rows []imageRow
	for _, img := range images {
		rows = append(rows, f.rows(img)...)
	}
	if f.quiet {
		rows = slices.CompactFunc(rows, func(a, b imageRow) bool { return a.ID == b.ID })
	}

	origin, format := report.OriginUser, f.format
	if format == "" {
		origin, format = report.OriginPodman, "{{range .}}"+f.columns()+"\n{{end -}}"
	}
	table, err := report.New(cmd.OutOrStdout(), "images").Parse(origin, format)
	if err != nil {
		return fmt.Errorf("--format: %w", err)
	}
	if table.RenderHeaders && !f.noHeading && !f.quiet {
		err = table.Execute(report.Headers(imageRow{}, map[string]string{"Name": "REPOSITORY", "ID": "IMAGE ID", "CreatedAt": "CREATED"}))
	}
	return errors.Join(err, table.Execute(rows), table.Flush())
}

func (f *imagesFlags) columns() string {
	if f.quiet {
		return "{{.ID}}"
	}
	columns := "{{.Name}}\t{{.Tag}}\t"
	if f.digests {
		columns += "{{.Digest}}\t"
	}
	columns += "{{.ID}}\t{{.CreatedAt}}\t{{.Size}}"
	if f.history {
		columns += "\t{{.History}}"
	}
	return columns
}

// rows returns one row for each of the image's names.
func (f *imagesFlags) rows(img image.Summary) []imageRow {
	unnamed := imageRow{
		Name: "<none>", Tag: "<none>", ID: img.ID[:12], Digest: img.Digest, CreatedAt: "-", CreatedAtRaw: img.Created,
		Size: units.HumanSizeWithPrecision(float64(img.Size), 3), History: strings.Join(img.History, ", "),
	}
	if f.noTrunc {
		unnamed.ID = "sha256:" + img.ID
	}
	if img.Created.Unix() > 0 { // a reproducible image records no time
		unnamed.CreatedAt = units.HumanDuration(time.Since(img.Created)) + " ago"
	}
	if img.ManifestList {
		unnamed.Size = "(list)"
	}
	var rows []imageRow
	for _, name := range img.Names {
		row := unnamed
		row.Name = name
		if named, err := reference.ParseNamed(name); err == nil {
			row.Name = named.Name()
			if tagged, ok := named.(reference.Tagged); ok {
				row.Tag = tagged.Tag()
			}
		}
		rows = append(rows, row)
	}
	if rows == nil {
		return []imageRow{unnamed}
	}
	return rows
}

func tagCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "tag IMAGE NAME...",
		Short:   "Give an image more names",
		Example: "  slipway tag myapp:v1 registry.example.com/team/myapp:v1",
		Args:    cobra.MinimumNArgs(2),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			return store.Tag(cmd.Context(), args[0], args[1:]...)
		}),
	}
}

func rmiCommand() *cobra.Command {
	var all, force, prune bool
	cmd := &cobra.Command{
		Use:     "rmi [IMAGE...]",
		Short:   "Remove images from the store",
		Example: "  slipway rmi myapp:v1\n  slipway rmi --prune",
		Args: func(_ *cobra.Command, args []string) error {
			if (len(args) > 0) == (all || prune) {
				return errors.New("either name images, or give --all or --prune")
			}
			return nil
		},
		RunE: WithStore(func(cmd *cobra.Command, refs []string, store *image.Store) error {
			if prune {
				removed, err := store.Prune(cmd.Context(), nil)
				return errors.Join(printRemoved(cmd, removed), err)
			}
			if all {
				images, err := store.List(cmd.Context(), "readonly=false")
				if err != nil {
					return err
				}
				for _, img := range images {
					if refs = append(refs, img.Names...); len(img.Names) == 0 {
						refs = append(refs, img.ID)
					}
				}
			}
			return remove(cmd, store, refs, force)
		}),
	}
	cmd.Flags().BoolVarP(&all, "all", "a", false, "remove every image, buildah's and podman's too")
	cmd.Flags().BoolVarP(&force, "force", "f", false, "remove an ID that has several names or containers")
	cmd.Flags().BoolVarP(&prune, "prune", "p", false, "remove the images that have no name")
	cmd.MarkFlagsMutuallyExclusive("all", "prune")
	return cmd
}

func remove(cmd *cobra.Command, store *image.Store, refs []string, force bool) error {
	var errs []error
	for _, ref := range refs {
		removed, err := store.Remove(cmd.Context(), ref, force)
		errs = append(errs, err, printRemoved(cmd, removed))
	}
	return errors.Join(errs...)
}

func printRemoved(cmd *cobra.Command, removed []image.Removed) error {
	var lines []string
	for _, img := range removed {
		for _, name := range img.Untagged {
			lines = append(lines, "untagged: "+name)
		}
		if img.Deleted {
			lines = append(lines, img.ID)
		}
	}
	return printLines(cmd, lines...)
}

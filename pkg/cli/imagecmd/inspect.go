package imagecmd

import (
	"cmp"
	"fmt"

	"github.com/CycloneDX/cyclonedx-go"
	"github.com/spf13/cobra"
	"go.podman.io/common/pkg/report"

	"slipway/internal/output"
	"slipway/pkg/image"
)

func inspectCommand() *cobra.Command {
	var kind, format string
	cmd := &cobra.Command{
		Use:   "inspect IMAGE",
		Short: "Show an image's settings, components, charts and container images",
		Example: `  slipway inspect myapp:v1
  slipway inspect -f '{{.OCIv1.Config.Env}}' myapp:v1
  slipway inspect -f cyclonedx slipway/kubernetes:v1.34.3`,
		Args: cobra.ExactArgs(1),
		RunE: WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
			if kind == "manifest" {
				return printManifest(cmd, args, store)
			}
			if kind != "app" && kind != "image" {
				return fmt.Errorf("--type is app, image or manifest, not %q", kind)
			}
			system, err := access(cmd)
			if err != nil {
				return err
			}
			found, err := store.Inspect(cmd.Context(), args[0], system.ArchitectureChoice)
			if err != nil {
				return err
			}
			return printReport(cmd, found, format)
		}),
	}
	flags := cmd.Flags()
	flags.StringVarP(&kind, "type", "t", "app", "what to show: app, image (the same) or manifest")
	flags.StringVarP(&format, "format", "f", "", "cyclonedx, or a Go `template`")
	addPlatformFlags(flags)
	AddPublicKeyFlag(flags)
	new(output.JSONFlag).Add(flags)
	return cmd
}

func printReport(cmd *cobra.Command, found *image.Report, format string) error {
	switch format {
	case "", "json":
		return output.JSON(cmd.OutOrStdout(), found)
	case "cyclonedx":
		if len(found.Warnings) > 0 {
			return fmt.Errorf("the list would be incomplete: %s", found.Warnings[0])
		}
		return cyclonedx.NewBOMEncoder(cmd.OutOrStdout(), cyclonedx.BOMFileFormatJSON).SetPretty(true).Encode(billOfMaterials(found))
	}
	template, err := report.NewTemplate("inspect").Parse(format)
	if err != nil {
		return fmt.Errorf("--format: %w", err)
	}
	return template.Execute(cmd.OutOrStdout(), found)
}

func billOfMaterials(found *image.Report) *cyclonedx.BOM {
	components := []cyclonedx.Component{}
	add := func(kind cyclonedx.ComponentType, name, version, property, value string) {
		component := cyclonedx.Component{Type: kind, Name: name, Version: version}
		if value != "" {
			component.Properties = &[]cyclonedx.Property{{Name: "slipway:" + property, Value: value}}
		}
		components = append(components, component)
	}
	for _, c := range found.Components {
		add(cyclonedx.ComponentTypeApplication, c.Name, c.Version, "source", c.Source)
	}
	for _, chart := range found.Charts {
		add(cyclonedx.ComponentTypeApplication, chart.Name, chart.Version, "chart", chart.Path)
	}
	for _, ref := range found.ContainerImages {
		add(cyclonedx.ComponentTypeContainer, ref.Repository, cmp.Or(ref.Tag, ref.Digest.String()), "digest", ref.Digest.String())
	}
	bom := cyclonedx.NewBOM()
	bom.Components = &components
	bom.Metadata = &cyclonedx.Metadata{Component: &cyclonedx.Component{
		Type: cyclonedx.ComponentTypeContainer, Name: cmp.Or(found.Name, found.FromImageID), Version: "sha256:" + found.FromImageID,
	}}
	return bom
}

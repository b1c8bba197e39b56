package bundlecmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"slipway/pkg/bundle/registry"
	"slipway/pkg/bundle/scan"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/contract"
	"slipway/pkg/home"
	"slipway/pkg/image"
	"slipway/pkg/tree"
)

func registryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "registry", Short: "Save, serve and copy container images", Example: "  slipway registry save --images nginx:1.27"}
	serve := &cobra.Command{Use: "serve", Short: "Serve container images", Example: "  slipway registry serve filesystem -p 5000 registry"}
	serve.AddCommand(serveCommand())
	cmd.AddCommand(saveCommand(), serve, copyCommand(), syncCommand())
	return cmd
}

func saveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "save [CONTEXT]",
		Short: "Pull container images into a registry folder",
		Example: `  slipway registry save --registry-dir registry .
  slipway registry save --images nginx:1.27 \
    --tars oci-archive:tool.tar@team/tool:v1`,
		Args: cobra.MaximumNArgs(1),
	}
	var options registry.PackOptions
	flags := cmd.Flags()
	dir := flags.String("registry-dir", registry.Folder, "`folder` to write")
	names := flags.StringSlice("images", nil, "`images` to save")
	archives := flags.StringSlice("tars", nil, "archives to save, as `docker-archive:FILE@NAME` or oci-archive:FILE@NAME")
	flags.StringVar(&options.Platform, "arch", "", "`architecture` to save (default this machine's)")
	flags.BoolVar(&options.AllPlatforms, "all", false, "save every platform of an index that is pinned by digest")
	flags.IntVar(&options.Parallel, "max-pull-procs", 5, "transfers at once")

	cmd.RunE = imagecmd.WithStore(func(cmd *cobra.Command, args []string, store *image.Store) error {
		images, err := scan.Named(*names, *archives)
		if err != nil {
			return err
		}
		if len(args)+len(images) == 0 {
			return errors.New("name a build context, --images or --tars")
		}
		for _, context := range args {
			found, err := scanContext(cmd, context)
			if err != nil {
				return err
			}
			images = append(images, found...)
		}
		var sources []registry.Source
		for _, found := range images {
			sources = append(sources, registry.Source{Name: found.Name, From: found.From})
		}
		own, err := home.Find()
		if err != nil {
			return err
		}
		options.CacheDir, options.System, options.Progress = own.Cache(registry.CacheKind), store.System(), cmd.ErrOrStderr()
		return registry.Pack(cmd.Context(), *dir, sources, options)
	})
	return cmd
}

func scanContext(cmd *cobra.Command, dir string) ([]scan.Image, error) {
	files, err := tree.Scan(dir)
	if err != nil {
		return nil, err
	}
	result, err := scan.Images(cmd.Context(), &contract.Image{Files: files}, scan.Options{})
	if err != nil {
		return nil, err
	}
	return result.Images, result.Print(cmd.ErrOrStderr())
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "filesystem FOLDER",
		Short:   "Serve a registry folder, over plain HTTP and without a password",
		Example: "  slipway registry serve filesystem -p 5000 registry",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	address := flags.String("address", "127.0.0.1", "`address` to listen on; 0.0.0.0 lets other machines pull")
	port := flags.Uint16P("port", "p", 0, "`port` to listen on (default a free one)")
	quiet := flags.Bool("disable-logging", false, "log no requests")
	level := flags.String("log-level", "error", "with info or debug, log each request")
	pidFile := flags.String("pid-file", "", "`file` for the process ID")

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cmd.SilenceUsage = true
		root, err := os.OpenRoot(args[0])
		if err != nil {
			return err
		}
		defer root.Close()
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", net.JoinHostPort(*address, strconv.Itoa(int(*port))))
		if err != nil {
			return err
		}
		defer listener.Close()
		if *pidFile != "" {
			if err := os.WriteFile(*pidFile, []byte(strconv.Itoa(os.Getpid())), 0o644); err != nil {
				return err
			}
			defer os.Remove(*pidFile)
		}
		images := registry.Handler(root)
		server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !*quiet && (*level == "info" || *level == "debug") {
				cmd.PrintErrln(r.Method, r.URL.EscapedPath())
			}
			images.ServeHTTP(w, r)
		})}
		defer context.AfterFunc(cmd.Context(), func() { _ = server.Close() })()
		if _, err := fmt.Fprintf(cmd.OutOrStdout(), "serving %s at %s\n", args[0], listener.Addr()); err != nil {
			return err
		}
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}

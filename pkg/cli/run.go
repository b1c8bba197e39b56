package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"slipway/pkg/bundle"
	"slipway/pkg/cli/imagecmd"
	"slipway/pkg/cli/speccmd"
	"slipway/pkg/clusterfile"
	"slipway/pkg/engine"
	"slipway/pkg/home"
	"slipway/pkg/lab"
	"slipway/pkg/render"
	"slipway/pkg/state"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run IMAGE...",
		Short: "Make a cluster from images, or install them in the one that exists",
		Long: "Run makes a cluster from images, or installs or upgrades them in the one that\n" +
			"exists. An image may also be an archive or a bundle. With no hosts and no\n" +
			"cluster, this machine becomes a cluster of one node.",
		Example: `  slipway run slipway/kubernetes:v1.34.3 slipway/kube-router:v2.1.0 \
    --masters 192.0.2.10 --nodes 192.0.2.11-192.0.2.13
  slipway run myapp:v2 -e REPLICAS=3
  slipway run --lab 3 slipway/kubernetes:v1.34.3 slipway/kube-router:v2.1.0`,
		Args: cobra.MinimumNArgs(1),
	}
	flags := cmd.Flags()
	again := flags.BoolP("force", "f", false, "run the images' commands even if nothing has changed, and ask nothing")
	commands := flags.StringArray("cmd", nil, "a `line` to run in place of the images' CMD")
	labHosts := flags.Int("lab", 0, "run on `N` disposable hosts on this machine, of which one is a master")
	flags.StringP("transport", "t", "", "ignored: an archive's format is detected")
	flags.Bool("single", false, "ignored")
	cobra.CheckErr(errors.Join(flags.MarkHidden("transport"), flags.MarkHidden("single")))
	c, hostFlags, extra := newChange(cmd).addInstallFlags(), speccmd.AddHostFlags(cmd), speccmd.AddExtraFlags(cmd)

	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c.force, c.options.Again = *again, *again
		env, err1 := extra.Env()
		hosts, err2 := hostFlags.Hosts()
		if err := errors.Join(err1, err2); err != nil {
			return err
		}
		if *labHosts > 0 {
			if hosts, err1 = c.startLab(*labHosts, hosts); err1 != nil {
				return err1
			}
		}
		c.known = &clusterfile.Cluster{Hosts: hosts}
		return c.do(func(_ *engine.Session, d *engine.Draft) error {
			if !d.Exists() {
				c.next = "slipway kubeconfig"
			}
			images, err := c.loadArchives(args, d.Spec)
			if err != nil {
				return err
			}
			for i := range images {
				images[i].Env, images[i].Command = over(images[i].Env, env), *commands
			}
			if flags.Changed("tfjson") {
				d.Keep() // Terraform names all the hosts that there are to be
			}
			d.AddImages(images)
			if err := errors.Join(d.AddHosts(hosts), extra.Extend(d.Spec)); err != nil {
				return err
			}
			return defaultToThisMachine(d.Spec)
		})
	}
	return cmd
}

func over(base, env map[string]string) map[string]string {
	if len(base) == 0 {
		return env
	}
	merged := maps.Clone(base)
	maps.Copy(merged, env)
	return merged
}

func defaultToThisMachine(spec *clusterfile.Cluster) error {
	if len(spec.Hosts) > 0 {
		return nil
	}
	host, err := thisMachine()
	spec.Hosts = []clusterfile.Host{host}
	return err
}

// loadArchives loads the arguments that are files, and returns all as images. A bundle's
// variables and documents go into spec, where that has none of its own.
func (c *change) loadArchives(args []string, spec *clusterfile.Cluster) ([]clusterfile.Image, error) {
	var images []clusterfile.Image
	for _, arg := range args {
		if !bundle.IsBundle(arg) && !slices.Contains([]string{".tar", ".gz", ".tgz"}, filepath.Ext(arg)) {
			images = append(images, clusterfile.Image{Ref: arg})
			continue
		}
		carried, err := c.load(arg)
		if err != nil {
			return nil, err
		}
		images, spec.Env, spec.Configs = append(images, carried.Images...), over(carried.Env, spec.Env), mergeConfigs(carried.Configs, spec.Configs)
		if reflect.ValueOf(spec.Kubeadm).IsZero() {
			spec.Kubeadm = carried.Kubeadm
		}
		if spec.Command == nil {
			spec.Command = carried.Command
		}
	}
	return images, nil
}

// mergeConfigs lets a bundle's documents replace those of the same name.
func mergeConfigs(carried, own []render.Config) []render.Config {
	return append(slices.DeleteFunc(own, func(c render.Config) bool {
		return slices.ContainsFunc(carried, func(other render.Config) bool { return other.Name == c.Name })
	}), carried...)
}

// load puts an archive's or a bundle's images into the store, and returns what it says about installing them.
func (t *target) load(path string) (*clusterfile.Cluster, error) {
	store, err := t.store()
	if err != nil {
		return nil, err
	}
	if !bundle.IsBundle(path) {
		names, err := store.Load(t.cmd.Context(), path)
		carried := &clusterfile.Cluster{}
		for _, name := range names {
			carried.Images = append(carried.Images, clusterfile.Image{Ref: name})
		}
		return carried, err
	}
	loaded, err := bundle.Load(t.cmd.Context(), store, path, imagecmd.StoreOptions(t.cmd).PublicKey)
	if err != nil {
		return nil, err
	}
	if len(loaded.Withheld) > 0 {
		t.reporter.Note(fmt.Sprintf("%s holds no secrets, so give these again if they are needed: %s", path, strings.Join(loaded.Withheld, ", ")))
	}
	return loaded.Cluster, nil
}

// startLab brings up disposable hosts, and notes that the cluster lives on them.
func (c *change) startLab(count int, named []clusterfile.Host) ([]clusterfile.Host, error) {
	if len(named) > 0 || c.dryRun {
		return nil, errors.New("--lab makes its own hosts: leave out --masters, --nodes and --dry-run")
	}
	cluster := cmp.Or(c.name, "default")
	dir, err := home.Find()
	if err = errors.Join(err, clusterfile.CheckName(cluster)); err != nil {
		return nil, err
	}
	marker := labMarker(dir, cluster)
	if _, err := os.Stat(state.Local(dir.Cluster(cluster)).Path()); err == nil {
		if _, err := os.Stat(marker); err != nil {
			return nil, fmt.Errorf("the cluster %s is on other hosts: give the lab's another name with --cluster", cluster)
		}
	}
	disposable, err := lab.Open(dir, "")
	if err != nil {
		return nil, err
	}
	disposable.Progress = c.cmd.ErrOrStderr()
	machines, err := disposable.Up(c.cmd.Context(), count, lab.Options{})
	if err != nil {
		return nil, err
	}
	hosts := make([]clusterfile.Host, count)
	for i := range hosts {
		hosts[i] = clusterfile.Host{Address: machines[i].Address.String(), Roles: []string{clusterfile.RoleNode}}
	}
	hosts[0].Roles = []string{clusterfile.RoleMaster}
	return hosts, errors.Join(os.MkdirAll(filepath.Dir(marker), 0o700), os.WriteFile(marker, []byte(disposable.Name()), 0o600))
}

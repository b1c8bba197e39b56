package speccmd

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"slipway/pkg/contract"
	"slipway/pkg/render"
	"slipway/pkg/ssh"
	"slipway/pkg/tree"
)

const childVariable = "SLIPWAY_TEST_PRINT_LOGIN"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	cmd := &cobra.Command{}
	flags := AddSSHFlags(cmd)
	err := cmd.ParseFlags(os.Args[1:])
	line, readErr := os.ReadFile("/proc/self/cmdline")
	fmt.Println(flags.Login().Passwd, flags.Login().PkPasswd, strings.Split(string(line), "\x00")[1:], err, readErr)
}

func run(stdin string, args ...string) (string, error) {
	var out strings.Builder
	root := &cobra.Command{SilenceErrors: true}
	root.AddCommand(Commands()...)
	root.SetArgs(args)
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&strings.Builder{})
	err := root.Execute()
	return out.String(), err
}

func TestPasswordsLeaveTheCommandLine(t *testing.T) {
	for args, want := range map[string]string{
		"-u one -p one --pk-passwd=two": "one two [-u one -p xxx --pk-passwd=xxx ] <nil> <nil>\n",
		"-pone":                         "one  [-pxxx ] <nil> <nil>\n",
	} {
		child := exec.Command(os.Args[0], strings.Fields(args)...)
		child.Env = append(os.Environ(), childVariable+"=1")
		if got, err := child.Output(); err != nil || string(got) != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
}

func TestOnlyGivenFlagsCount(t *testing.T) {
	t.Setenv(PasswordVariable, "from-env")
	cmd := &cobra.Command{}
	login, hosts := AddSSHFlags(cmd), AddHostFlags(cmd)
	if err := cmd.ParseFlags([]string{"-u", "deploy", "--masters="}); err != nil {
		t.Fatal(err)
	}
	if got := login.Login().Over(ssh.Login{Port: 2222}); got != (ssh.Login{User: "deploy", Passwd: "from-env", Port: 2222}) {
		t.Errorf("got %+v", got)
	}
	if _, err := hosts.Hosts(); err == nil {
		t.Error("an empty --masters stands for this machine")
	}
}

func TestValidate(t *testing.T) {
	const file = "kind: Cluster\nmetadata: {name: a}\nspec: {image: [k8s], ssh: {passwd: hidden}}\n"
	for _, format := range []string{"yaml", "json"} {
		if out, err := run(file, "validate", "-f", "-", "-o", format); err != nil || strings.Contains(out, "hidden") || !strings.Contains(out, "k8s") {
			t.Errorf("%s: %v\n%s", format, err, out)
		}
	}
	out, err := run(file+"spce: 1", "validate", "-f", "-", "-o", "json")
	var got verdict
	if err == nil || json.Unmarshal([]byte(out), &got) != nil || got.Valid || len(got.Problems) != 1 || got.Problems[0].Line != 4 {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestInit(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, args := range []string{"init clusterfile", "validate", "init app a", "init app --chart b"} {
		if _, err := run("", strings.Fields(args)...); err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
	for _, dir := range []string{"a", "b"} {
		if text := rendered(t, dir); !strings.Contains(text, `: "it's: \"hi\""`) {
			t.Errorf("%s renders as %s", dir, text)
		}
	}
	if _, err := run("", "init", "app", "--chart", "a"); err == nil || !strings.Contains(err.Error(), "a/.sealignore exists") {
		t.Errorf("over an application: %v", err)
	}
	if _, err := os.Stat("a/charts"); err == nil {
		t.Error("a refused init wrote files")
	}
}

// rendered returns what an application's one template makes of an awkward greeting.
func rendered(t *testing.T, dir string) string {
	files, err := tree.Scan(dir)
	if err != nil {
		t.Fatal(err)
	}
	prepared, err := render.Prepare(&contract.Image{Files: files}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if files, err = prepared.Rendered(map[string]string{"GREETING": `it's: "hi"`}); err != nil || len(files) != 1 {
		t.Fatalf("%d files, %v", len(files), err)
	}
	text, err := files[0].Read()
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

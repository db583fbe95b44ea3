// Vminit is the first process of the virtual machine in which .ci/kernel runs
// tests. It loads /*.ko, runs /*.test and powers off.
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func main() {
	if os.Getpid() != 1 {
		log.Fatal("vminit runs only as a virtual machine's first process")
	}
	if err := runTests(); err != nil {
		fmt.Println("vminit: failed:", err)
	} else {
		fmt.Println("vminit: passed")
	}
	log.Fatal(unix.Reboot(unix.LINUX_REBOOT_CMD_POWER_OFF))
}

func runTests() error {
	for dir, fsType := range map[string]string{"/proc": "proc", "/dev": "devtmpfs", "/tmp": "tmpfs"} {
		if err := unix.Mount(fsType, dir, fsType, 0, ""); err != nil {
			return fmt.Errorf("mount %s: %w", dir, err)
		}
	}
	modules, _ := filepath.Glob("/*.ko") // sorted, so af_alg comes before algif_hash
	for _, path := range modules {
		image, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(image, "")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	tests, _ := filepath.Glob("/*.test")
	if len(tests) == 0 {
		return os.ErrNotExist
	}
	for _, path := range tests {
		pattern, _ := os.ReadFile(path + ".run") // a pattern, if not all its tests can run here
		test := exec.Command(path, "-test.v", "-test.timeout=10m", "-test.run="+string(pattern))
		test.Env, test.Stdout, test.Stderr = []string{"NETSEQ_REQUIRE=AF_ALG"}, os.Stdout, os.Stderr
		if err := test.Run(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	return nil
}

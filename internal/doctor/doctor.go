package doctor

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/cma"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/network"
	"github.com/weft-hpc/weft/internal/transport/tcp"
	"github.com/weft-hpc/weft/offload"
)

// Options ask for more than the usual checks.
type Options struct {
	Counters bool // list every counter, not only the errors
	MLX5     bool // run the mlx5 executor's self-test
}

// Examine checks this host for jobs with the given settings. Only the self-test sends anything, and
// that from the port to itself.
func Examine(s config.Settings, options Options) Report {
	devices, surveyErr := fabric.Survey("")
	report := Report{
		checkCMA(s, cma.Probe(os.Getpid()), kernelSetting("/proc/sys/kernel/yama/ptrace_scope"), os.Geteuid() == 0),
		checkHugePages(kernelSetting("/sys/kernel/mm/transparent_hugepage/enabled"), kernelSetting("/proc/sys/kernel/osrelease"), os.Getpagesize()),
		checkDescriptors(hardLimit(unix.RLIMIT_NOFILE)),
		checkMemlock(hardLimit(unix.RLIMIT_MEMLOCK), len(devices) > 0),
	}
	switch {
	case errors.Is(surveyErr, fabric.ErrNoDevice):
		report = append(report, finding(OK, "RDMA", "no device (make rxe adds a soft-RoCE one for testing)"))
	case surveyErr != nil:
		report = append(report, finding(Warning, "RDMA", "%v", surveyErr))
	}
	for _, device := range devices {
		report = append(report, checkDevice(device, fabric.Counters, options.Counters)...)
	}
	report = append(report, checkNetwork(s, devices))
	if options.MLX5 {
		report = append(report, checkMLX5(s))
	}
	return report
}

// checkNetwork decides as a job would whose hosts were all like this one.
func checkNetwork(s config.Settings, devices []fabric.Device) Finding {
	const topic = "network"
	offering := network.Offer(s)
	defer offering.Close()
	name, warning, err := offering.Decide(offering.Bits(), 2)
	if err != nil {
		return finding(Problem, topic, "%v", err)
	}
	if name != config.NetworkTCP {
		choice, err := fabric.Choose(devices, s)
		if err != nil {
			return finding(Problem, topic, "%v", err)
		}
		f := finding(OK, topic, "%s on %s", name, choice)
		if s.Network == config.NetworkAuto {
			f.Details = []string{fmt.Sprintf("hybrid in jobs of over %d processes", network.LargestRCJob)}
		}
		return f
	}

	addresses, err := tcp.Addresses(s.Interface, netip.Addr{}, false)
	switch {
	case err != nil && s.Interface != "":
		return finding(Problem, topic, "%v", err)
	case err != nil:
		return finding(Warning, topic, "only jobs within this host can run: %v", err)
	case warning != nil:
		return finding(Warning, topic, "tcp at %v instead of RDMA: %v", addresses, warning)
	}
	return finding(OK, topic, "tcp at %v", addresses)
}

func checkMLX5(s config.Settings) Finding {
	const topic = "mlx5 offload"
	options := offload.Options{Device: s.Device, Port: s.Port}
	if s.GID >= 0 {
		options.GID = &s.GID
	}
	device, err := offload.OpenMLX5(options)
	if err == nil {
		err = device.Close()
	}
	if err != nil {
		return finding(Problem, topic, "WEFT_OFFLOAD=mlx5 cannot start: %v", err)
	}
	return finding(OK, topic, "the self-test passed: WEFT_OFFLOAD=mlx5 can start")
}

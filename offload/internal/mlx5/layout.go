package mlx5

// The layout of firmware commands. Offsets count bits from the top bit of the first byte, as the
// structures of mlx5_ifc.h do. They were computed from that file in Linux 6.1, except for the ids
// of pinned memory, which the kernel leaves unnamed: those are from rdma-core.

// field is a run of at most 32 bits.
type field struct{ offset, width int }

// in places a field of a nested structure that starts at base.
func (f field) in(base int) field { return field{base + f.offset, f.width} }

// command is the input or output of a firmware command.
type command []byte

func (c command) set(f field, value uint32) {
	for bit := range f.width {
		at := f.offset + f.width - 1 - bit
		c[at/8] = c[at/8]&^(0x80>>(at%8)) | byte(value>>bit&1)<<(7-at%8)
	}
}

func (c command) setFlag(f field, on bool) {
	if on {
		c.set(f, 1)
	}
}

func (c command) get(f field) (value uint32) {
	for at := f.offset; at < f.offset+f.width; at++ {
		value = value<<1 | uint32(c[at/8]>>(7-at%8)&1)
	}
	return value
}

// opcode names a firmware command.
type opcode struct {
	name  string
	code  uint32
	bytes int // of its input
}

var (
	queryCapabilities = opcode{"QUERY_HCA_CAP", 0x100, 16}
	createCQ          = opcode{"CREATE_CQ", 0x400, 272}
	createQP          = opcode{"CREATE_QP", 0x500, 272}
	resetToInit       = opcode{"RST2INIT_QP", 0x502, 272}
	initToReceive     = opcode{"INIT2RTR_QP", 0x503, 272}
	receiveToSend     = opcode{"RTR2RTS_QP", 0x504, 272}
	toError           = opcode{"2ERR_QP", 0x507, 16}
)

const (
	replyBytes        = 16
	capabilitiesBytes = replyBytes + 4096

	// Where nested structures start.
	capabilities = 0x80
	cqContext    = 0x80
	qpContext    = 0xc0
	primaryPath  = qpContext + 0xc0
)

var (
	commandOpcode   = field{0x00, 16}
	commandModifier = field{0x30, 16}
	objectNumber    = field{0x48, 24} // in a transition, and in the reply to a creation
	replyStatus     = field{0x00, 8}
	replySyndrome   = field{0x20, 32}

	capLogMaxQPSize  = field{0x88, 8}.in(capabilities)
	capLogMaxMessage = field{0x1c3, 5}.in(capabilities)
	capIgnoreOverrun = field{0x220, 1}.in(capabilities)
	capCrossChannel  = field{0x22c, 1}.in(capabilities)
	capTimestamp     = field{0x1e, 2}.in(capabilities) // among the RoCE capabilities

	cqRecordValid   = field{0x06, 1}.in(cqContext)
	cqIgnoreOverrun = field{0x0e, 1}.in(cqContext)
	cqRecordMemory  = field{0x20, 32}.in(cqContext)
	cqLogSize       = field{0x63, 5}.in(cqContext)
	cqUAR           = field{0x68, 24}.in(cqContext)
	cqEventQueue    = field{0xa0, 32}.in(cqContext)
	cqRecordOffset  = field{0x1e0, 32}.in(cqContext) // the low half of dbr_addr
	cqRingMemory    = field{0x2c0, 32}
	cqRingValid     = field{0x2e0, 1}

	qpMigration       = field{0x13, 2}.in(qpContext)
	qpPD              = field{0x28, 24}.in(qpContext)
	qpMTU             = field{0x40, 3}.in(qpContext)
	qpLogMaxMessage   = field{0x43, 5}.in(qpContext)
	qpLogReceives     = field{0x49, 4}.in(qpContext)
	qpLogSends        = field{0x51, 4}.in(qpContext)
	qpTimestamp       = field{0x58, 2}.in(qpContext)
	qpUAR             = field{0x68, 24}.in(qpContext)
	qpRemote          = field{0xa8, 24}.in(qpContext)
	qpLogAckFrequency = field{0x380, 4}.in(qpContext)
	qpRetries         = field{0x38d, 3}.in(qpContext)
	qpRNRRetries      = field{0x390, 3}.in(qpContext)
	qpSendSequence    = field{0x3c8, 24}.in(qpContext)
	qpSendCQ          = field{0x3e8, 24}.in(qpContext)
	qpManagedReceive  = field{0x49d, 1}.in(qpContext)
	qpManagedSend     = field{0x49e, 1}.in(qpContext)
	qpMaster          = field{0x49f, 1}.in(qpContext)
	qpRNRDelay        = field{0x4a3, 5}.in(qpContext)
	qpReceiveSequence = field{0x4a8, 24}.in(qpContext)
	qpReceiveCQ       = field{0x4e8, 24}.in(qpContext)
	qpRecordOffset    = field{0x520, 32}.in(qpContext) // the low half of dbr_addr
	qpRecordValid     = field{0x683, 1}.in(qpContext)
	qpRecordMemory    = field{0x720, 32}.in(qpContext)
	qpRingMemory      = field{0x840, 32}
	qpRingValid       = field{0x860, 1}

	pathGlobal       = field{0x28, 1}.in(primaryPath)
	pathLID          = field{0x30, 16}.in(primaryPath)
	pathAckTimeout   = field{0x40, 5}.in(primaryPath)
	pathSourceGID    = field{0x48, 8}.in(primaryPath)
	pathHopLimit     = field{0x58, 8}.in(primaryPath)
	pathTrafficClass = field{0x64, 8}.in(primaryPath)
	pathDSCP         = field{0x10a, 6}.in(primaryPath)
	pathUDPPort      = field{0x110, 16}.in(primaryPath)
	pathPriority     = field{0x121, 3}.in(primaryPath)
	pathServiceLevel = field{0x124, 4}.in(primaryPath)
	pathPort         = field{0x128, 8}.in(primaryPath)
)

// The byte offsets of a path's two long fields.
const (
	pathGIDByte = (primaryPath + 0x80) / 8
	pathMACByte = (primaryPath + 0x130) / 8
)

// Values of fields. Those that we leave zero mean: an RC queue pair with a receive queue of its own
// and 16-byte entries, 64-byte completions, the first partition key, and no remote access.
const (
	currentGeneral   = 0<<1 | 1 // modifiers of QUERY_HCA_CAP
	currentRoCE      = 4<<1 | 1
	migrated         = 3
	timestampDefault = 1
	ackEvery256      = 8
	sevenRetries     = 7 // for RNR, this means for ever
	rnrDelay640us    = 12
)

func (o opcode) input() command {
	in := make(command, o.bytes)
	in.set(commandOpcode, o.code)
	return in
}

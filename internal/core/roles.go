package core

import "fmt"

// Roles divide a job's processes into ranks and ghosts: the last few of each host.
type Roles struct {
	rankOf  []int32 // by process: its rank in the world or, for a ghost, that of a rank that it serves
	ghostOf []int32 // by process: the ghost that serves it, itself if it is one, or -1
	ranks   []int32 // the world's processes

	dismissed map[int]bool // the dead ghosts that a Shrink has agreed to do without
}

func assignRoles(hosts []int32, ghosts int) (Roles, error) {
	r := Roles{rankOf: make([]int32, len(hosts)), ghostOf: make([]int32, len(hosts)), dismissed: map[int]bool{}}
	byHost := map[int32][]int32{}
	for process, h := range hosts {
		byHost[h] = append(byHost[h], int32(process))
		r.ghostOf[process] = -1
	}
	for h := range int32(len(byHost)) {
		processes := byHost[h]
		ranks := len(processes) - ghosts
		if ranks < 1 {
			return r, fmt.Errorf("WEFT_GHOSTS=%d leaves no rank on the host of process %d, which has %d processes: start more there",
				ghosts, processes[0], len(processes))
		}
		for i := 0; ghosts > 0 && i < len(processes); i++ {
			if r.ghostOf[processes[i]] = processes[i]; i < ranks {
				r.ghostOf[processes[i]] = processes[ranks+i%ghosts]
			}
		}
	}
	for process := range hosts {
		if r.Ghost(process) {
			r.rankOf[process] = r.rankOf[byHost[hosts[process]][0]]
		} else {
			r.rankOf[process] = int32(len(r.ranks))
			r.ranks = append(r.ranks, int32(process))
		}
	}
	return r, nil
}

// Rank returns a process's rank in the world. For a ghost, it is the first rank of its host.
func (r *Roles) Rank(process int) int { return int(r.rankOf[process]) }

// Ghost reports whether a process is a ghost.
func (r *Roles) Ghost(process int) bool { return int(r.ghostOf[process]) == process }

// GhostOf returns the ghost that serves a process, or -1.
func (r *Roles) GhostOf(process int) int { return int(r.ghostOf[process]) }

// serving reports whether a process is a ghost on which its host's ranks still depend.
func (r *Roles) serving(process int) bool { return r.Ghost(process) && !r.dismissed[process] }

// dismiss does without a process from now on, if it is a ghost.
func (r *Roles) dismiss(process int) {
	if r.Ghost(process) {
		r.dismissed[process] = true
	}
}

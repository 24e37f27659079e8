package airflow_spark_lifecycle;

import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.management.MemoryUsage;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.network.util.JavaUtils;

/** The driver's own memory, in bytes, from high-water marks that the JVM and the kernel keep. Unknown is -1. */
final class DriverMemory {
    // A container has a handful. Where the node's processes are visible too, reading them all is too costly.
    private static final int FEW_PROCESSES = 50;

    private long heap = -1;
    private long retained = -1;
    private long oldGeneration = -1;
    private long jvmOffHeap = -1;
    private long jvmResident = -1;
    private long children = -1;

    synchronized void readIfCheap() {
        readJvm();
        String[] processes = processIds();
        if (processes.length <= FEW_PROCESSES) {
            readProcesses(processes);
        }
    }

    synchronized void read() {
        readJvm();
        readProcesses(processIds());
    }

    private void readJvm() {
        long heapPeaks = 0;
        long otherPeaks = 0;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() != MemoryType.HEAP) {
                otherPeaks += pool.getPeakUsage().getUsed();
                continue;
            }
            heapPeaks += pool.getPeakUsage().getUsed();
            MemoryUsage collected = pool.getCollectionUsage();
            boolean isOld = pool.getName().contains("Old") || pool.getName().contains("Tenured");
            if (isOld && collected != null && collected.getUsed() > 0) {
                retained = Math.max(retained, collected.getUsed());
                oldGeneration = Math.max(oldGeneration, pool.getUsage().getMax());
            }
        }
        // The pools may have peaked at different times.
        heap = Math.max(heap, Math.min(heapPeaks, Runtime.getRuntime().maxMemory()));
        jvmOffHeap = Math.max(jvmOffHeap, otherPeaks);
    }

    private static String[] processIds() {
        String[] ids = new File("/proc").list((folder, name) -> Character.isDigit(name.charAt(0)));
        return ids == null ? new String[0] : ids;
    }

    /** A Python or R driver is a child of the JVM. */
    private void readProcesses(String[] ids) {
        String own = procFile("self", "status");
        if (field(own, "VmHWM") == 0) {
            return;
        }
        jvmResident = Math.max(jvmResident, field(own, "VmHWM") * 1024);
        Map<Long, List<String>> byParent = new HashMap<>();
        for (String id : ids) {
            String status = procFile(id, "status");
            byParent.computeIfAbsent(field(status, "PPid"), parent -> new ArrayList<>()).add(status);
        }
        children = Math.max(children, peaksBelow(own, byParent));
    }

    private static long peaksBelow(String parent, Map<Long, List<String>> byParent) {
        long sum = 0;
        List<String> below = byParent.remove(field(parent, "Pid"));
        for (String child : below == null ? new ArrayList<String>() : below) {
            // Until it runs its own program, a new process shows the memory of its parent.
            boolean isCopy = field(child, "VmSize") == field(parent, "VmSize");
            sum += (isCopy ? 0 : field(child, "VmHWM") * 1024) + peaksBelow(child, byParent);
        }
        return sum;
    }

    private static String procFile(String id, String name) {
        try {
            return new String(Files.readAllBytes(Paths.get("/proc", id, name)), StandardCharsets.ISO_8859_1);
        } catch (IOException ended) {
            return "";
        }
    }

    private static long field(String status, String name) {
        int start = status.indexOf('\n' + name + ':');
        if (start < 0) {
            return 0;
        }
        String value = status.substring(start + name.length() + 2, status.indexOf('\n', start + 1));
        return Long.parseLong(value.replace("kB", "").trim());
    }

    /** Not spark.driver.memory, which a job can set after the JVM has started, to no effect. */
    private static long askedHeap() {
        long size = Runtime.getRuntime().maxMemory();
        for (String argument : ManagementFactory.getRuntimeMXBean().getInputArguments()) {
            if (argument.startsWith("-Xmx")) {
                size = JavaUtils.byteStringAsBytes(argument.substring("-Xmx".length()));
            }
        }
        return size;
    }

    synchronized Json toJson() {
        return new Json()
            .mebibytes("heap_mib", askedHeap())
            .mebibytes("peak_heap_mib", heap)
            .mebibytes("peak_resident_mib", children < 0 ? -1 : jvmResident + children)
            .mebibytes("peak_jvm_resident_mib", jvmResident)
            .mebibytes("peak_jvm_off_heap_mib", jvmOffHeap)
            .mebibytes("peak_workers_mib", children)
            .mebibytes("peak_retained_mib", retained)
            .share("retained_share", retained, oldGeneration);
    }
}

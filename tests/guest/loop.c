/* Loop devices. Each test takes a free one, which lets go of its file when it is last closed. */
#include <linux/fs.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "tests/guest/files.h"

enum { IMAGE_BYTES = 16 * PAGE, SECTOR = 512 };

static char node[32];
static int number;

static int new_image(const char *name, off_t size)
{
	int fd = file_with(name, "the start");
	OK(ftruncate(fd, size));
	return fd;
}

static int attach(int image, struct loop_config config)
{
	int control = open("/dev/loop-control", O_RDWR);
	if (control < 0)
		test_skip("there are no loop devices");
	config.fd = image;
	config.info.lo_flags |= LO_FLAGS_AUTOCLEAR;
	for (;;) {
		number = OK(ioctl(control, LOOP_CTL_GET_FREE));
		snprintf(node, sizeof node, "/dev/loop%d", number);
		int device = open(node, O_RDWR);
		if (device < 0)
			test_skip("loop devices cannot be opened");
		if (!ioctl(device, LOOP_CONFIGURE, &config))
			return device;
		EQUAL(errno, EBUSY); /* another process was quicker */
		OK(close(device));
	}
}

static uint64_t size_of(int device)
{
	uint64_t size;
	OK(ioctl(device, BLKGETSIZE64, &size));
	return size;
}

static const char *attribute(const char *name)
{
	char path[96];
	snprintf(path, sizeof path, "/sys/block/loop%d/%s", number, name);
	return got(OK(open(path, O_RDONLY)));
}

ROOT_TEST(a_device_reads_and_writes_its_file)
{
	int image = new_image("image", IMAGE_BYTES + 100), device = attach(image, (struct loop_config){ 0 });
	struct stat status;
	OK(fstat(device, &status));
	CHECK(S_ISBLK(status.st_mode) && status.st_rdev == makedev(7, number));
	EQUAL(size_of(device), IMAGE_BYTES);
	SAME_STRING(got(device), "the start");
	EQUAL(pwrite(device, "new", 3, 0), 3);
	OK(fsync(device));
	SAME_STRING(got(image), "new start");

	EQUAL(lseek(device, -2, SEEK_END), IMAGE_BYTES - 2);
	EQUAL(write(device, "four", 4), 2);
	FAILS(write(device, "more", 4), ENOSPC);
	EQUAL(read(device, &status, 1), 0);
	FAILS(lseek(device, 1, SEEK_END), EINVAL);
}

ROOT_TEST(an_offset_and_a_limit_choose_a_part_of_the_file)
{
	int image = new_image("image", IMAGE_BYTES);
	EQUAL(pwrite(image, "inside", 6, PAGE), 6);
	int device =
		attach(image, (struct loop_config){ .info = { .lo_offset = PAGE, .lo_sizelimit = 1024 } });
	EQUAL(size_of(device), 1024);
	SAME_STRING(got(device), "inside");

	struct loop_info64 info;
	struct stat status;
	OK(ioctl(device, LOOP_GET_STATUS64, &info));
	OK(fstat(image, &status));
	CHECK(info.lo_inode == status.st_ino && info.lo_offset == PAGE && info.lo_number == (unsigned)number);
	info.lo_sizelimit = 0;
	OK(ioctl(device, LOOP_SET_STATUS64, &info));
	EQUAL(size_of(device), IMAGE_BYTES - PAGE);
	OK(ftruncate(image, 2L * PAGE));
	EQUAL(size_of(device), IMAGE_BYTES - PAGE);
	OK(ioctl(device, LOOP_SET_CAPACITY));
	EQUAL(size_of(device), PAGE);
	info.lo_offset = UINT64_MAX;
	FAILS(ioctl(device, LOOP_SET_STATUS64, &info), EOVERFLOW);
}

ROOT_TEST(a_file_that_was_opened_for_reading_is_never_written)
{
	int other = new_image("other", IMAGE_BYTES), read_only;
	OK(close(new_image("image", IMAGE_BYTES)));
	int device = attach(OK(open("image", O_RDONLY)), (struct loop_config){ 0 });
	OK(ioctl(device, BLKROSET, &(int){ 0 }));
	OK(ioctl(device, BLKROGET, &read_only));
	EQUAL(read_only, 1);
	FAILS(write(device, "x", 1), EPERM);
	FAILS(ioctl(device, BLKZEROOUT, (uint64_t[]){ 0, PAGE }), EPERM);
	FAILS(ioctl(device, LOOP_CHANGE_FD, new_image("small", PAGE)), EINVAL);
	OK(ioctl(device, LOOP_CHANGE_FD, other));
	FAILS(write(device, "x", 1), EPERM);
}

ROOT_TEST(bad_requests_are_refused)
{
	int image = new_image("image", IMAGE_BYTES), device = attach(image, (struct loop_config){ 0 });
	FAILS(ioctl(device, LOOP_SET_FD, image), EBUSY);
	FAILS(ioctl(device, LOOP_SET_FD, -1), EBADF);
	FAILS(ioctl(device, LOOP_CHANGE_FD, image), EINVAL);
	FAILS(ioctl(device, LOOP_SET_BLOCK_SIZE, 1000), EINVAL);
	FAILS(ioctl(device, LOOP_GET_STATUS64, bad_address), EFAULT);
	FAILS(ioctl(device, BLKZEROOUT, (uint64_t[]){ SECTOR, IMAGE_BYTES }), EINVAL);
	FAILS(ioctl(device, BLKZEROOUT, (uint64_t[]){ 1, SECTOR }), EINVAL);
	FAILS(ioctl(OK(open("/dev/loop-control", O_RDWR)), LOOP_CTL_ADD, number), EEXIST);
	OK(open(node, O_RDONLY | O_EXCL));
	FAILS(open(node, O_RDONLY | O_EXCL), EBUSY);
}

ROOT_TEST(zeroing_reaches_the_file)
{
	int image = new_image("image", IMAGE_BYTES), device = attach(image, (struct loop_config){ 0 });
	OK(ioctl(device, BLKZEROOUT, (uint64_t[]){ 0, PAGE }));
	SAME_STRING(got(image), "");
}

ROOT_TEST(sysfs_describes_a_device)
{
	attach(new_image("image", IMAGE_BYTES), (struct loop_config){ .block_size = PAGE });
	SAME_STRING(attribute("size"), "128\n");
	SAME_STRING(attribute("queue/logical_block_size"), "4096\n");
	SAME_STRING(attribute("loop/autoclear"), "1\n");
	CHECK(strstr(attribute("loop/backing_file"), "/image\n"));
}

/* Natively, another process could take the device as soon as it is free. */
TEST_NEEDING(the_last_close_frees_a_device, NEEDS_ROOT | NEEDS_SANDBOX)
{
	struct loop_info64 info;
	int control = OK(open("/dev/loop-control", O_RDWR));
	int device = attach(new_image("image", IMAGE_BYTES), (struct loop_config){ 0 });
	FAILS(ioctl(control, LOOP_CTL_REMOVE, number), EBUSY);
	OK(close(device));
	device = OK(open(node, O_RDWR));
	FAILS(ioctl(device, LOOP_GET_STATUS64, &info), ENXIO);
	FAILS(ioctl(device, LOOP_SET_FD, device), EINVAL);
	EQUAL(size_of(device), 0);
	OK(close(device));
	OK(ioctl(control, LOOP_CTL_REMOVE, number));
	FAILS(access(node, F_OK), ENOENT);
}

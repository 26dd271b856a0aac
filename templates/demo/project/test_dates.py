import unittest

from dates import is_leap, parse


class DatesTest(unittest.TestCase):
    def test_march_is_the_third_month(self):
        self.assertEqual(parse("9 March 2024"), (2024, 3, 9))

    def test_extra_spaces_are_ignored(self):
        self.assertEqual(parse(" 9  March 2024"), parse("9 March 2024"))

    def test_1900_was_not_a_leap_year(self):
        self.assertFalse(is_leap(1900))

    def test_2000_was_a_leap_year(self):
        self.assertTrue(is_leap(2000))

    def test_unknown_month_is_rejected(self):
        with self.assertRaises(ValueError):
            parse("9 Smarch 2024")

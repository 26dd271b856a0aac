import unittest

import app


class AppTest(unittest.TestCase):
    def test_handler_supports_get(self):
        self.assertTrue(callable(app.Handler.do_GET))

"""Sends random input to the window. pytest-qt fails the test if any slot raises an exception."""

import logging
import os
import random

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QComboBox,
    QLineEdit,
    QMenu,
    QTabBar,
    QWidget,
)

from tests.helpers import generate_shop_sales, write_csv_files

# WALK_SEEDS holds the arguments of ``range``, separated by spaces.
SEEDS = range(*map(int, os.environ.get("WALK_SEEDS", "0 2").split()))
STEP_COUNT = 300
MENU_ACTION_PROBABILITY = 0.1
# Quit would end the walk, and the sample is slow to forecast.
EXCLUDED_ACTION_TEXTS = ("&Quit", "Open the sa&mple")
INPUT_TEXTS = ("", "0", "12", "+50%", "-100%", "-7", "1e30", "1,5", "North", "=6*7", "<b>Tea</b>", "(", "茶")
COMBO_BOX_KEYS = (Qt.Key_Down, Qt.Key_Down, Qt.Key_Up, Qt.Key_End, Qt.Key_Home)
ITEM_VIEW_KEYS = (
    Qt.Key_Down,
    Qt.Key_Up,
    Qt.Key_Right,
    Qt.Key_Left,
    Qt.Key_Space,
    Qt.Key_Return,
    Qt.Key_Delete,
)
CONTROL_CLASSES = (QAbstractButton, QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QTabBar)
DELAYS_MS = (1, 1, 1, 10, 100)


def find_enabled_actions(window):
    return [
        action
        for menu in window.findChildren(QMenu)
        for action in menu.actions()
        if action.isEnabled() and action.text() not in EXCLUDED_ACTION_TEXTS
    ]


def find_enabled_controls(window):
    """Return the visible and enabled controls, except for buttons that open a menu."""
    return [
        widget
        for widget in window.findChildren(QWidget)
        if isinstance(widget, CONTROL_CLASSES)
        and widget.isVisible()
        and widget.isEnabled()
        and not has_menu(widget)
    ]


def has_menu(widget):
    return hasattr(widget, "menu") and bool(widget.menu())


def send_random_input(control, qtbot, generator):
    if isinstance(control, QAction):
        control.trigger()
    elif isinstance(control, QAbstractButton):
        qtbot.mouseClick(control, Qt.LeftButton, pos=QPoint(8, control.height() // 2))
    elif isinstance(control, QComboBox):
        qtbot.keyClick(control, generator.choice(COMBO_BOX_KEYS))
    elif isinstance(control, QAbstractSpinBox):
        control.stepBy(generator.choice([-10, -1, 1, 10]))
    elif isinstance(control, QLineEdit):
        control.selectAll()
        control.insert(generator.choice(INPUT_TEXTS))
        qtbot.keyClick(control, Qt.Key_Return)
    elif isinstance(control, QTabBar):
        tab_index = generator.randrange(control.count() or 1)
        qtbot.mouseClick(control, Qt.LeftButton, pos=control.tabRect(tab_index).center())
    else:
        viewport = control.viewport()
        click_x = generator.randrange(viewport.width() + 1)
        click_y = generator.randrange(min(viewport.height(), 200) + 1)
        qtbot.mouseClick(viewport, Qt.LeftButton, pos=QPoint(click_x, click_y))
        qtbot.keyClick(control, generator.choice(ITEM_VIEW_KEYS))


@pytest.mark.parametrize("seed", SEEDS)
def test_window_under_random_input_raises_and_logs_no_error(
    controller, qtbot, pick_file, tmp_path, caplog, seed
):
    generator = random.Random(seed)
    sales = generate_shop_sales(42)
    future_mask = sales.date >= "2025"
    input_directory = tmp_path / "in"
    input_directory.mkdir()
    write_csv_files(
        input_directory,
        sales=sales[~future_mask],
        future=sales[future_mask].drop(columns="units"),
        stock="shop,item,on hand,supplier,lead time\nNorth,Tea,5,A,1\nNorth,Jam,5000,B,2\nSouth,Tea,-3,A,\n",
    )
    dialog_paths = [
        input_directory,
        input_directory / "sales.csv",
        tmp_path / "plan.shelfcast",
        tmp_path / "out",
    ]
    controller.drop_path(input_directory)
    controller.finish_wizard()

    exercised_controls = set()
    for _ in range(STEP_COUNT):
        pick_file(generator.choice(dialog_paths))
        if generator.random() < MENU_ACTION_PROBABILITY:
            candidates = find_enabled_actions(controller.window)
        else:
            candidates = find_enabled_controls(controller.window)
        control = generator.choice(candidates)
        send_random_input(control, qtbot, generator)
        exercised_controls.add(control)
        qtbot.wait(generator.choice(DELAYS_MS))

    assert len(exercised_controls) > 30
    assert [record.exc_text for record in caplog.records if record.levelno >= logging.ERROR] == []
